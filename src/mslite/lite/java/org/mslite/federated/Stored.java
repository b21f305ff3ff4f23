package org.mslite.federated;

import java.net.ProtocolException;
import java.util.Arrays;

/** An object of Flower's store, named by its checksum: "type children length", a zero, a body. */
final class Stored {
  final byte[] content;
  final String id;
  /** Null if it has none. No object that this client sends has more. */
  final Stored child;

  Stored(String type, Stored child, byte[] body) {
    byte[] head = Bytes.of(type + ' ' + (child == null ? "" : child.id) + ' ' + body.length + '\0');
    content = Arrays.copyOf(head, head.length + body.length);
    System.arraycopy(body, 0, content, head.length, body.length);
    id = Bytes.sha256(content);
    this.child = child;
  }

  static byte[] bodyOf(byte[] content) throws ProtocolException {
    for (int i = 0; i < content.length; i++) {
      if (content[i] == 0) return Arrays.copyOfRange(content, i + 1, content.length);
    }
    throw Values.unreadable("head");
  }

  /** An ObjectTree: id = 1, children = 2. */
  Proto tree() {
    Proto tree = new Proto().put(1, id);
    return child == null ? tree : tree.put(2, child.tree());
  }
}
