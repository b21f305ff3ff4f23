package org.mslite.federated;

/** A message from the server. Its values are null unless it has just one record. */
final class Message {
  // The fields of Flower's Metadata.
  private static final int RUN = 1;
  static final int ID = 2;
  private static final int SOURCE = 3;
  private static final int DESTINATION = 4;
  private static final int REPLY_TO = 5;
  private static final int GROUP = 6;
  private static final int TIME_TO_LIVE = 7;
  private static final int TYPE = 8;
  private static final int CREATED_AT = 9;

  private final Proto metadata;
  final Values values;

  Message(Proto metadata, Values values) {
    this.metadata = metadata;
    this.values = values;
  }

  long run() {
    return metadata.integer(RUN);
  }

  String round() {
    return metadata.text(GROUP);
  }

  boolean isFinish() {
    return metadata.text(TYPE).equals("query");
  }

  /** Without an id. It keeps the server's times, so this device's clock does not matter. */
  Proto replyMetadata() {
    return new Proto()
        .put(RUN, run())
        .put(SOURCE, metadata.integer(DESTINATION))
        .put(DESTINATION, metadata.integer(SOURCE))
        .put(REPLY_TO, metadata.text(ID))
        .put(GROUP, round())
        .put(TIME_TO_LIVE, metadata.real(TIME_TO_LIVE))
        .put(TYPE, metadata.text(TYPE))
        .put(CREATED_AT, metadata.real(CREATED_AT));
  }
}
