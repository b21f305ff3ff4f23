package org.mslite.federated;

import java.io.IOException;
import java.util.List;
import java.util.Timer;
import java.util.TimerTask;

/** A node of Flower. The numbers of fields are those of its fleet.proto and message.proto. */
final class Connection implements AutoCloseable {
  private static final double HEARTBEAT_SECONDS = 10;

  private final Key key;
  private final Line line;
  private final Timer heart = new Timer("mslite heartbeat", true);
  private volatile long nodeId;

  Connection(Key key, String address) {
    this.key = key;
    line = new Line(key, address);
    long millis = (long) (HEARTBEAT_SECONDS * 1000 / 2);
    TimerTask beat =
        new TimerTask() {
          @Override
          public void run() {
            tell("send-node-heartbeat", request().put(2, HEARTBEAT_SECONDS));
          }
        };
    heart.schedule(beat, millis, millis);
  }

  void join() throws IOException {
    Proto request = new Proto().put(1, key.publicKey).put(2, HEARTBEAT_SECONDS);
    nodeId = ask("activate-node", request).integer(1);
  }

  /** Null if there is none. */
  Message receive() throws IOException {
    Proto response = ask("pull-messages", request());
    if (response.repeated(2).isEmpty()) return null;
    Proto metadata = response.child(2).child(1);
    Message bare = new Message(metadata, null);
    List<byte[]> records = response.child(3).child(2).repeated(2);
    if (records.size() != 1) return bare;
    Proto pull = request().put(2, bare.run()).put(3, Proto.parse(records.get(0)).text(1));
    byte[] content = ask("pull-object", pull).bytes(3);
    if (content.length == 0) return null; // Its round is over.
    return new Message(metadata, Values.parse(Stored.bodyOf(content)));
  }

  /** False if the server no longer wants it. */
  boolean send(Message asked, Values reply) throws IOException {
    Stored record = new Stored("ConfigRecord", null, reply.serialized());
    byte[] names = Bytes.of("{\"mslite\": \"" + record.id + "\"}");
    return push(asked, new Stored("RecordDict", record, names), null);
  }

  void fail(Message asked, Exception cause) throws IOException {
    push(asked, null, new Proto().put(2, cause.getMessage().split("\n")[0]));
  }

  @Override
  public void close() {
    heart.cancel();
    tell("deactivate-node", new Proto().put(1, nodeId));
  }

  private boolean push(Message asked, Stored content, Proto error) throws IOException {
    Proto metadata = asked.replyMetadata();
    Proto body = new Proto().put(1, metadata);
    if (error != null) body.put(3, error);
    Stored root = new Stored("Message", content, body.serialized());
    Proto message = new Proto().put(1, metadata.put(Message.ID, root.id));
    message = error == null ? message.put(2, new Proto()) : message.put(3, error);
    Proto response = line.call("push-messages", request().put(2, message).put(3, root.tree()));
    if (response == null) return false;
    for (Stored each = root; each != null; each = each.child) {
      Proto object = request().put(2, asked.run()).put(3, each.id).put(4, each.content);
      ask("push-object", object.put(5, response.text(4)));
    }
    return true;
  }

  private Proto request() {
    return new Proto().put(1, new Proto().put(1, nodeId));
  }

  private Proto ask(String name, Proto request) throws IOException {
    Proto response = line.call(name, request);
    if (response == null) throw new IOException("the server refuses " + name);
    return response;
  }

  private void tell(String name, Proto request) {
    try {
      if (nodeId != 0) line.call(name, request);
    } catch (IOException ignored) {
      // The next call for a message finds out as well.
    }
  }
}
