package org.mslite.federated;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.ProtocolException;
import java.net.Proxy;
import java.net.URL;
import java.security.cert.CertificateException;
import java.util.Calendar;
import java.util.Locale;
import java.util.TimeZone;
import javax.net.ssl.HostnameVerifier;
import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.SSLHandshakeException;

/** Signed calls to Flower's Fleet API. A ProtocolException is a failure that will not pass. */
final class Line {
  private static final int TIMEOUT_MILLIS = 30_000;

  private final Key key;
  private final String address;
  private final HostnameVerifier verifier; // Android reuses a socket only for the same one.

  Line(Key key, String address) {
    this.key = key;
    this.address = address;
    verifier = key::isServer;
  }

  /** Null if the server no longer wants what is sent. */
  Proto call(String name, Proto request) throws IOException {
    HttpsURLConnection http = open(name);
    try (OutputStream out = http.getOutputStream()) {
      out.write(request.serialized());
    } catch (SSLHandshakeException failure) {
      if (!(failure.getCause() instanceof CertificateException)) throw failure;
      throw refusal("is not the one that made this key", "check its address");
    }
    int status = http.getResponseCode();
    if (status == HttpURLConnection.HTTP_OK) return Proto.parse(read(http));
    http.disconnect();
    if (status == HttpURLConnection.HTTP_CONFLICT) return null;
    // In other calls, these may only mean that the server has been restarted.
    if (name.equals("activate-node") && status == HttpURLConnection.HTTP_FORBIDDEN) {
      throw refusal("does not know this key", "get a key from its operator");
    }
    if (name.equals("activate-node") && status == HttpURLConnection.HTTP_UNAUTHORIZED) {
      throw refusal("refuses this client's signature", "set both clocks right");
    }
    throw new IOException("the server answers " + name + " with status " + status);
  }

  @SuppressWarnings("deprecation") // URI takes no host with an underscore.
  private HttpsURLConnection open(String name) throws IOException {
    URL url = new URL("https://" + address + "/v1/fleet/" + name);
    HttpsURLConnection http = (HttpsURLConnection) url.openConnection(Proxy.NO_PROXY);
    http.setSSLSocketFactory(key.sockets);
    http.setHostnameVerifier(verifier);
    http.setInstanceFollowRedirects(false);
    http.setConnectTimeout(TIMEOUT_MILLIS);
    http.setReadTimeout(TIMEOUT_MILLIS);
    http.setDoOutput(true);
    Calendar now = Calendar.getInstance(TimeZone.getTimeZone("UTC"), Locale.ROOT);
    now.add(Calendar.SECOND, -150); // Flower takes the last 300, and a phone's clock can be ahead.
    String timestamp = String.format(Locale.ROOT, "%1$tFT%1$tT+00:00", now);
    http.setRequestProperty("content-type", "application/protobuf");
    http.setRequestProperty("flwr-public-key", Bytes.base64(key.publicKey));
    http.setRequestProperty("flwr-timestamp", timestamp);
    http.setRequestProperty("flwr-signature", Bytes.base64(key.sign(timestamp)));
    return http;
  }

  private static byte[] read(HttpURLConnection http) throws IOException {
    ByteArrayOutputStream all = new ByteArrayOutputStream();
    byte[] part = new byte[1 << 14];
    try (InputStream in = http.getInputStream()) {
      for (int size; (size = in.read(part)) >= 0; ) all.write(part, 0, size);
    } catch (ProtocolException cut) { // Android's word for a body that ends early.
      throw new IOException(cut);
    }
    if (all.size() < http.getContentLength()) throw new IOException("the answer was cut short");
    return all.toByteArray();
  }

  private ProtocolException refusal(String cause, String remedy) {
    return new ProtocolException("the server at " + address + " " + cause + "\nTo fix: " + remedy);
  }
}
