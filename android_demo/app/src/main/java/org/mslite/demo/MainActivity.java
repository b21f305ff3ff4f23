package org.mslite.demo;

import android.app.Activity;
import android.app.AlertDialog;
import android.content.ClipData;
import android.content.Intent;
import android.content.res.AssetFileDescriptor;
import android.graphics.Bitmap;
import android.net.Uri;
import android.os.Bundle;
import android.widget.ImageView;
import android.widget.TextView;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.mslite.Model;

/** The screen. It hands all work to {@link Demo}, on one other thread. */
public final class MainActivity extends Activity {
  /** What a picked file is for. Photos that teach have their class added. */
  private static final int CLASSIFY = 0, JOIN = 1, TEACH = 2;

  private final ExecutorService worker = Executors.newSingleThreadExecutor();
  private Future<?> rounds;
  private Demo opened;

  @Override
  protected void onCreate(Bundle state) {
    super.onCreate(state);
    setContentView(R.layout.main);
    findViewById(R.id.classify).setOnClickListener(view -> pick("image/*", CLASSIFY));
    findViewById(R.id.check).setOnClickListener(view -> work(() -> demo().check()));
    findViewById(R.id.teach).setOnClickListener(view -> work(this::askForClass));
    findViewById(R.id.join).setOnClickListener(view -> pick("*/*", JOIN));
  }

  @Override
  protected void onActivityResult(int purpose, int result, Intent picked) {
    super.onActivityResult(purpose, result, picked);
    if (result != RESULT_OK || picked == null) return;
    if (purpose == CLASSIFY) work(() -> classify(picked.getData()));
    if (purpose == JOIN) rounds = work(() -> join(picked.getData()));
    if (purpose >= TEACH) work(() -> teach(purpose - TEACH, picked));
  }

  @Override
  protected void onDestroy() {
    leaveRounds();
    worker.execute(
        () -> {
          if (opened != null) opened.close();
        });
    worker.shutdown();
    super.onDestroy();
  }

  private void pick(String type, int purpose) {
    Intent intent = new Intent(Intent.ACTION_GET_CONTENT).addCategory(Intent.CATEGORY_OPENABLE);
    intent.setType(type).putExtra(Intent.EXTRA_ALLOW_MULTIPLE, purpose >= TEACH);
    startActivityForResult(intent, purpose);
  }

  /** They could hold the worker for hours. */
  private void leaveRounds() {
    if (rounds != null) rounds.cancel(true);
  }

  private Future<?> work(Callable<String> action) {
    leaveRounds();
    show(getString(R.string.working));
    return worker.submit(
        () -> {
          try {
            show(action.call());
          } catch (Exception | LinkageError | OutOfMemoryError error) {
            show(error.getMessage() == null ? error.toString() : error.getMessage());
          }
        });
  }

  private void show(String text) {
    runOnUiThread(() -> ((TextView) findViewById(R.id.report)).setText(text));
  }

  private String classify(Uri uri) throws IOException {
    Bitmap bitmap = Pictures.upright(getContentResolver(), uri);
    runOnUiThread(() -> ((ImageView) findViewById(R.id.photo)).setImageBitmap(bitmap));
    return demo().classify(Pictures.pixels(bitmap));
  }

  private String askForClass() throws IOException {
    String[] labels = demo().teachableLabels().toArray(new String[0]);
    runOnUiThread(
        () -> {
          if (isDestroyed()) return;
          new AlertDialog.Builder(this)
              .setTitle(R.string.which_class)
              .setItems(labels, (dialog, index) -> pick("image/*", TEACH + index))
              .show();
        });
    return "";
  }

  private String teach(int classIndex, Intent picked) throws IOException {
    ClipData several = picked.getClipData();
    for (int i = 0; i < (several == null ? 1 : several.getItemCount()); i++) {
      Uri uri = several == null ? picked.getData() : several.getItemAt(i).getUri();
      demo().remember(classIndex, Pictures.pixels(Pictures.upright(getContentResolver(), uri)));
    }
    return demo().teach();
  }

  private String join(Uri key) throws IOException {
    try (InputStream file = getContentResolver().openInputStream(key)) {
      return demo().join(file, this::show);
    }
  }

  private Demo demo() throws IOException {
    if (opened != null) return opened;
    try (AssetFileDescriptor asset = getAssets().openFd("model.msl")) {
      ByteBuffer golden = golden();
      int file = asset.getParcelFileDescriptor().getFd();
      Model model = Model.open(file, asset.getStartOffset(), asset.getLength());
      long installed = new File(getPackageCodePath()).lastModified();
      return opened = new Demo(model, golden, getFilesDir(), installed);
    } catch (FileNotFoundException absent) {
      throw new IOException("The app was built without assets/model.msl.", absent);
    }
  }

  private ByteBuffer golden() throws IOException {
    try (AssetFileDescriptor asset = getAssets().openFd("golden.replay")) {
      FileChannel apk = new FileInputStream(asset.getFileDescriptor()).getChannel();
      return apk.map(FileChannel.MapMode.READ_ONLY, asset.getStartOffset(), asset.getLength());
    } catch (FileNotFoundException absent) {
      return null;
    }
  }
}
