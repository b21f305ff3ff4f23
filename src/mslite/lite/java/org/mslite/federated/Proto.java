package org.mslite.federated;

import java.io.ByteArrayOutputStream;
import java.net.ProtocolException;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.List;

/** A protocol buffer without a schema. A missing field reads as zero, or as empty. */
final class Proto {
  private static final int VARINT = 0;
  private static final int FIXED64 = 1;
  private static final int DELIMITED = 2;
  private static final int FIXED32 = 5;

  private static final class Field {
    int number;
    int kind;
    long word;
    byte[] bytes = {};
  }

  private final List<Field> fields = new ArrayList<>();

  static Proto parse(byte[] bytes) throws ProtocolException {
    ByteBuffer rest = ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
    Proto proto = new Proto();
    try {
      while (rest.hasRemaining()) {
        int tag = (int) readVarint(rest);
        Field field = proto.add(tag >>> 3, tag & 7, 0);
        if (field.kind == FIXED64) field.word = rest.getLong();
        else if (field.kind == FIXED32) field.word = rest.getInt();
        else if (field.kind == VARINT || field.kind == DELIMITED) field.word = readVarint(rest);
        else throw new BufferUnderflowException();
        if (field.kind != DELIMITED) continue;
        if (field.word < 0 || field.word > rest.remaining()) throw new BufferUnderflowException();
        rest.get(field.bytes = new byte[(int) field.word]);
      }
    } catch (BufferUnderflowException damaged) {
      throw Values.unreadable("form");
    }
    return proto;
  }

  byte[] serialized() {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    for (Field field : fields) {
      writeVarint(out, field.number << 3 | field.kind);
      if (field.kind != FIXED64) writeVarint(out, field.word);
      for (int i = 0; field.kind == FIXED64 && i < 8; i++) out.write((int) (field.word >> 8 * i));
      out.write(field.bytes, 0, field.bytes.length);
    }
    return out.toByteArray();
  }

  Proto put(int number, long value) {
    add(number, VARINT, value);
    return this;
  }

  Proto put(int number, double value) {
    add(number, FIXED64, Double.doubleToLongBits(value));
    return this;
  }

  Proto put(int number, byte[] value) {
    add(number, DELIMITED, value.length).bytes = value;
    return this;
  }

  Proto put(int number, String value) {
    return put(number, Bytes.of(value));
  }

  Proto put(int number, Proto value) {
    return put(number, value.serialized());
  }

  long integer(int number) {
    return last(number).word;
  }

  double real(int number) {
    return Double.longBitsToDouble(integer(number));
  }

  byte[] bytes(int number) {
    return last(number).bytes;
  }

  String text(int number) {
    return Bytes.text(bytes(number));
  }

  Proto child(int number) throws ProtocolException {
    return parse(bytes(number));
  }

  List<byte[]> repeated(int number) {
    List<byte[]> values = new ArrayList<>();
    for (Field field : fields) if (field.number == number) values.add(field.bytes);
    return values;
  }

  private Field last(int number) {
    Field found = new Field();
    for (Field field : fields) if (field.number == number) found = field;
    return found;
  }

  private Field add(int number, int kind, long word) {
    Field field = new Field();
    field.number = number;
    field.kind = kind;
    field.word = word;
    fields.add(field);
    return field;
  }

  private static long readVarint(ByteBuffer rest) {
    long value = 0;
    for (int shift = 0; ; shift += 7) {
      byte next = rest.get();
      value |= (next & 127L) << shift;
      if (next >= 0) return value;
    }
  }

  private static void writeVarint(ByteArrayOutputStream out, long value) {
    for (; value >>> 7 != 0; value >>>= 7) out.write((int) value | 128);
    out.write((int) value);
  }
}
