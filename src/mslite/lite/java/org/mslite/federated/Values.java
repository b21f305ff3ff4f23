package org.mslite.federated;

import java.net.ProtocolException;
import java.util.LinkedHashMap;
import java.util.Map;

/** Named values: Flower's ConfigRecord. Its integers are never negative here. */
final class Values {
  private static final int ITEMS = 1;
  private static final int NAME = 1;
  private static final int VALUE = 2;
  private static final int DOUBLE = 1;
  private static final int SINT64 = 2;
  private static final int STRING = 5;
  private static final int BYTES = 6;

  private final Map<String, Proto> values = new LinkedHashMap<>();

  static Values parse(byte[] bytes) throws ProtocolException {
    Values parsed = new Values();
    for (byte[] each : Proto.parse(bytes).repeated(ITEMS)) {
      Proto item = Proto.parse(each);
      parsed.values.put(item.text(NAME), item.child(VALUE));
    }
    return parsed;
  }

  static ProtocolException unreadable(String part) {
    return new ProtocolException(
        "cannot read the server's message: it has no proper " + part + "\nTo fix: update mslite");
  }

  byte[] serialized() {
    Proto record = new Proto();
    for (Map.Entry<String, Proto> item : values.entrySet()) {
      record.put(ITEMS, new Proto().put(NAME, item.getKey()).put(VALUE, item.getValue()));
    }
    return record.serialized();
  }

  Values put(String name, long value) {
    return with(name, new Proto().put(SINT64, value << 1));
  }

  Values put(String name, double value) {
    return with(name, new Proto().put(DOUBLE, value));
  }

  Values put(String name, String value) {
    return with(name, new Proto().put(STRING, value));
  }

  Values put(String name, byte[] value) {
    return with(name, new Proto().put(BYTES, value));
  }

  boolean has(String name) {
    return values.containsKey(name);
  }

  long integer(String name) throws ProtocolException {
    return get(name).integer(SINT64) >>> 1;
  }

  double real(String name) throws ProtocolException {
    return get(name).real(DOUBLE);
  }

  String text(String name) throws ProtocolException {
    return get(name).text(STRING);
  }

  byte[] bytes(String name) throws ProtocolException {
    return get(name).bytes(BYTES);
  }

  private Values with(String name, Proto value) {
    values.put(name, value);
    return this;
  }

  private Proto get(String name) throws ProtocolException {
    if (!has(name)) throw unreadable("'" + name + "'");
    return values.get(name);
  }
}
