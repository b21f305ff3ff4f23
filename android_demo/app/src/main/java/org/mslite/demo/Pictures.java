package org.mslite.demo;

import android.content.ContentResolver;
import android.graphics.Bitmap;
import android.graphics.BitmapFactory;
import android.graphics.Matrix;
import android.media.ExifInterface;
import android.net.Uri;
import java.io.IOException;
import java.io.InputStream;

/** Decodes the user's pictures with Android's own codecs. */
final class Pictures {
  /** Pictures are halved while their short side stays at least this long. */
  private static final int SHORT_SIDE = 320;
  /** For each of EXIF's orientations: the clockwise turn, after a mirroring for 2, 4, 5 and 7. */
  private static final int[] DEGREES = {0, 0, 0, 180, 180, 270, 90, 90, 270};

  private Pictures() {}

  static Bitmap upright(ContentResolver resolver, Uri uri) throws IOException {
    BitmapFactory.Options options = new BitmapFactory.Options();
    options.inJustDecodeBounds = true;
    decode(resolver, uri, options);
    int shortSide = Math.min(options.outWidth, options.outHeight);
    options.inSampleSize = Integer.highestOneBit(Math.max(1, shortSide / SHORT_SIDE));
    options.inJustDecodeBounds = false;
    Bitmap stored = decode(resolver, uri, options);
    if (stored == null) throw new IOException("That is no picture.");
    Matrix turn = new Matrix();
    try (InputStream stream = resolver.openInputStream(uri)) {
      int way = new ExifInterface(stream).getAttributeInt(ExifInterface.TAG_ORIENTATION, 1);
      if (way == 2 || way == 4 || way == 5 || way == 7) turn.postScale(-1, 1);
      if (way > 0 && way < DEGREES.length) turn.postRotate(DEGREES[way]);
    }
    return Bitmap.createBitmap(stored, 0, 0, stored.getWidth(), stored.getHeight(), turn, false);
  }

  static Photo pixels(Bitmap bitmap) {
    int width = bitmap.getWidth(), height = bitmap.getHeight();
    int[] argb = new int[width * height];
    bitmap.getPixels(argb, 0, width, 0, 0, width, height);
    return Photo.fromArgb(width, height, argb);
  }

  private static Bitmap decode(ContentResolver resolver, Uri uri, BitmapFactory.Options options)
      throws IOException {
    try (InputStream stream = resolver.openInputStream(uri)) {
      return BitmapFactory.decodeStream(stream, null, options);
    }
  }
}
