package org.mslite.federated;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.Signature;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLPeerUnverifiedException;
import javax.net.ssl.SSLSession;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/** A client's key file: its server's address and certificate, and its own pair of keys. */
final class Key {
  private static final String NO_KEY =
      "this is not a client's key file\nTo fix: make one with `mslite federated keys`";

  final String address;
  /** As the server knows it, in PEM with lines of 64. */
  final byte[] publicKey;
  /** They trust the server's certificate, and no authority. */
  final SSLSocketFactory sockets;

  private final Certificate certificate;
  private final PrivateKey privateKey;

  Key(String text) {
    address = find(text, "server: ([!-~]+)");
    String lines = Bytes.base64(block(text, "PUBLIC KEY")).replaceAll(".{1,64}", "$0\n");
    publicKey = Bytes.of("-----BEGIN PUBLIC KEY-----\n" + lines + "-----END PUBLIC KEY-----\n");
    try {
      PKCS8EncodedKeySpec secret = new PKCS8EncodedKeySpec(block(text, "PRIVATE KEY"));
      privateKey = KeyFactory.getInstance("EC").generatePrivate(secret);
      certificate =
          CertificateFactory.getInstance("X.509")
              .generateCertificate(new ByteArrayInputStream(block(text, "CERTIFICATE")));
      sockets = trusting(certificate);
    } catch (GeneralSecurityException | IOException damaged) {
      throw new IllegalArgumentException(NO_KEY, damaged);
    }
  }

  byte[] sign(String text) {
    try {
      Signature signature = Signature.getInstance("SHA256withECDSA");
      signature.initSign(privateKey);
      signature.update(Bytes.of(text));
      return signature.sign();
    } catch (GeneralSecurityException damaged) {
      throw new IllegalArgumentException(NO_KEY, damaged);
    }
  }

  /** The server is known by its certificate, under any name. */
  boolean isServer(String host, SSLSession session) {
    try {
      return session.getPeerCertificates()[0].equals(certificate);
    } catch (SSLPeerUnverifiedException unknown) {
      return false;
    }
  }

  private static SSLSocketFactory trusting(Certificate certificate)
      throws GeneralSecurityException, IOException {
    KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
    store.load(null, null);
    store.setCertificateEntry("server", certificate);
    TrustManagerFactory trust =
        TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
    trust.init(store);
    SSLContext context = SSLContext.getInstance("TLS");
    context.init(null, trust.getTrustManagers(), null);
    return context.getSocketFactory();
  }

  private static byte[] block(String text, String name) {
    return Bytes.fromBase64(find(text, "-----BEGIN " + name + "-----([^-]+)-----END"));
  }

  private static String find(String text, String pattern) {
    Matcher found = Pattern.compile(pattern).matcher(text);
    if (!found.find()) throw new IllegalArgumentException(NO_KEY);
    return found.group(1);
  }
}
