import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import org.mslite.Model;
import org.mslite.Tensor;
import org.mslite.Trainer;
import org.mslite.federated.Client;

/** The federated demo's Java client. Arguments: MODEL.msl SAMPLES.csv NAME.key HOST:PORT OUT.msl */
public final class DigitsClient {
  public static void main(String[] arguments) throws IOException {
    String key = new String(Files.readAllBytes(Paths.get(arguments[2])), StandardCharsets.UTF_8);
    try (Model model = Model.open(arguments[0]);
        Trainer trainer = new Trainer(model)) {
      for (String line : Files.readAllLines(Paths.get(arguments[1]))) {
        double[] row = Arrays.stream(line.split(",")).mapToDouble(Double::parseDouble).toArray();
        float[] pixels = new float[row.length - 1];
        for (int i = 0; i < pixels.length; i++) pixels[i] = (float) row[i + 1];
        trainer.add((long) row[0], Tensor.of(pixels, 1, pixels.length));
      }
      int rounds = new Client(key).server(arguments[3]).join(trainer, System.out::println);
      trainer.save(arguments[4]);
      System.out.println("Trained in " + rounds + " rounds. Wrote " + arguments[4] + ".");
    }
  }
}
