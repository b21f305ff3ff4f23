package org.mslite.federated;

import java.io.IOException;
import java.net.ProtocolException;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.mslite.MsliteException;
import org.mslite.Trainer;

/**
 * Takes part in federated rounds with a trainer's samples, which never leave the device.
 *
 * <pre>{@code
 * new Client(keyText).join(trainer, System.out::println);
 * trainer.save(path);
 * }</pre>
 */
public final class Client {
  private static final long SHORTEST_PAUSE_MILLIS = 50;
  private static final long LONGEST_PAUSE_MILLIS = 2000;

  private final Key key;
  private final CountDownLatch cancelled = new CountDownLatch(1);
  private String server;
  private double patienceSeconds = 600;
  private volatile Trainer busy;

  /**
   * Takes the text of a file that {@code mslite federated keys} made.
   *
   * @throws IllegalArgumentException if it is any other
   */
  public Client(String keyText) {
    key = new Key(keyText);
    server(key.address);
  }

  /** HOST:PORT, in place of the key's. */
  public Client server(String address) {
    if (!address.matches("(\\[[0-9a-fA-F:.]+\\]|[\\w.-]+):\\d{1,5}")
        || Integer.parseInt(address.substring(address.lastIndexOf(':') + 1)) > 65535) {
      throw new IllegalArgumentException("'" + address + "' is not of the form HOST:PORT");
    }
    server = address;
    return this;
  }

  /** How long the server may stay out of reach. The default is ten minutes. */
  public Client patience(double seconds) {
    if (!(seconds >= 0)) throw new IllegalArgumentException("the patience cannot be " + seconds);
    patienceSeconds = seconds;
    return this;
  }

  /**
   * Trains on all of the trainer's samples whenever the server asks, and blocks until the rounds are
   * over. The trainer then has their result. If this throws, its weights are some round's, and
   * should not be saved.
   *
   * @param log gets a line for each event, on this thread
   * @return in how many rounds it trained
   * @throws IOException if the server stays out of reach, refuses the key, or has another model
   * @throws CancellationException after {@link #cancel}, or if the thread is interrupted
   */
  public int join(Trainer trainer, Consumer<String> log) throws IOException {
    if (trainer.sampleCount() == 0) throw new IllegalArgumentException("there are no samples");
    Learner learner = new Learner(trainer);
    busy = trainer;
    try (Connection connection = new Connection(key, server)) {
      follow(connection, learner, log);
    } finally {
      busy = null;
    }
    return learner.rounds;
  }

  /** From any thread, ends {@link #join}, and every later one. */
  public void cancel() {
    cancelled.countDown();
    Trainer trainer = busy;
    if (trainer != null) trainer.cancel();
  }

  private void follow(Connection connection, Learner learner, Consumer<String> log)
      throws IOException {
    boolean isJoined = false;
    Long lostAt = null;
    for (long millis = 0; !learner.isDone; millis = longer(millis)) {
      pause(millis);
      try {
        if (!isJoined) {
          connection.join();
          log.accept("Joined " + server);
        }
        isJoined = true;
        Message message = connection.receive();
        lostAt = null;
        if (message == null) continue;
        answer(message, connection, learner, log);
        millis = 0;
      } catch (ProtocolException lasting) {
        throw lasting;
      } catch (IOException passing) { // After a restart, the server has to be joined again.
        if (learner.isDone) return;
        isJoined = false;
        if (lostAt == null) {
          lostAt = System.nanoTime();
          log.accept("Cannot reach " + server);
        }
        if (System.nanoTime() - lostAt >= patienceSeconds * 1e9) {
          throw new IOException("cannot reach " + server + "\nTo fix: start the server", passing);
        }
      }
    }
  }

  private void answer(Message message, Connection connection, Learner learner, Consumer<String> log)
      throws IOException {
    Values reply;
    try {
      reply = learner.answer(message, log);
    } catch (ProtocolException lasting) {
      connection.fail(message, lasting);
      throw lasting;
    } catch (MsliteException failure) {
      pause(0);
      connection.fail(message, failure);
      log.accept("No update for round " + message.round() + ": " + failure.getMessage());
      return;
    }
    if (!connection.send(message, reply) && !learner.isDone) {
      log.accept("Too late for round " + message.round());
    }
  }

  private static long longer(long millis) {
    return Math.min(Math.max(millis * 6 / 5, SHORTEST_PAUSE_MILLIS), LONGEST_PAUSE_MILLIS);
  }

  /** Throws once this client is cancelled. */
  private void pause(long millis) {
    try {
      if (!cancelled.await(millis, TimeUnit.MILLISECONDS)) return;
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
    }
    throw new CancellationException("the client was cancelled");
  }
}
