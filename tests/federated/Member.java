import java.nio.file.Files;
import java.nio.file.Paths;
import org.mslite.Model;
import org.mslite.Tensor;
import org.mslite.Trainer;
import org.mslite.federated.Client;

/** Joins with made-up samples. Arguments: MODEL KEY ADDRESS PATIENCE, and the line to cancel at. */
public final class Member {
  public static void main(String[] arguments) {
    try (Model model = Model.open(arguments[0]);
        Trainer trainer = new Trainer(model)) {
      for (int sample = 0; sample < 40; sample++) {
        float[] x = new float[16];
        for (int i = 0; i < 16; i++) x[i] = (16 * sample + i) % 11 - 5;
        trainer.add(sample % 3, Tensor.of(x, 1, 16));
      }
      Client client = new Client(new String(Files.readAllBytes(Paths.get(arguments[1])), "UTF-8"));
      client.server(arguments[2]).patience(Double.parseDouble(arguments[3]));
      int rounds =
          client.join(
              trainer,
              line -> {
                if (arguments.length > 4 && line.startsWith(arguments[4])) client.cancel();
              });
      trainer.save("java.msl");
      System.out.println(rounds + " rounds");
    } catch (Exception failure) {
      System.out.println(failure);
    }
  }
}
