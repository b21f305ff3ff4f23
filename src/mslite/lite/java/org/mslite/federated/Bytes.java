package org.mslite.federated;

import java.io.ByteArrayOutputStream;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;

/** Between bytes and text. Android 7 has no java.util.Base64. */
final class Bytes {
  private static final String DIGITS =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

  private Bytes() {}

  static byte[] of(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  static String sha256(byte[] bytes) {
    try {
      byte[] digest = MessageDigest.getInstance("SHA-256").digest(bytes);
      return String.format("%064x", new BigInteger(1, digest));
    } catch (NoSuchAlgorithmException impossible) {
      throw new AssertionError(impossible);
    }
  }

  static String base64(byte[] bytes) {
    StringBuilder text = new StringBuilder();
    int held = 0;
    int bits = 0;
    for (byte next : bytes) {
      held = held << 8 | next & 255;
      for (bits += 8; bits >= 6; bits -= 6) text.append(DIGITS.charAt(held >> bits - 6 & 63));
    }
    if (bits > 0) text.append(DIGITS.charAt(held << 6 - bits & 63));
    while (text.length() % 4 != 0) text.append('=');
    return text.toString();
  }

  /** Skips line breaks and padding. */
  static byte[] fromBase64(String text) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    int held = 0;
    int bits = 0;
    for (char next : text.toCharArray()) {
      if (DIGITS.indexOf(next) < 0) continue;
      held = held << 6 | DIGITS.indexOf(next);
      for (bits += 6; bits >= 8; bits -= 8) bytes.write(held >> bits - 8);
    }
    return bytes.toByteArray();
  }
}
