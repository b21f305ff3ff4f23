/* Teaches pictures to a trainable model, and saves it only if it has become no worse.
 *
 *   teach MODEL.msl OUT.msl CLASS PICTURE.ppm [CLASS PICTURE.ppm]...
 *
 * A class is a number. The last fifth of the pictures are held out, so mix their order. */
#include <stdio.h>
#include <stdlib.h>

#include "mslite.h"

static msl_status add_picture(msl_trainer *trainer, const char *path, int64_t class,
                              msl_error *error) {
  int width = 0, height = 0;
  FILE *file = fopen(path, "rb");
  int has_header = file && fscanf(file, "P6 %4d %4d 255%*c", &width, &height) == 2;
  size_t size = has_header && width > 0 && height > 0 ? (size_t)width * (size_t)height * 3 : 0;
  void *pixels = size ? malloc(size) : NULL;
  msl_status status = MSL_BAD_FILE;
  if (pixels && fread(pixels, 1, size, file) == size) {
    msl_tensor image = {.data = pixels, .dtype = MSL_UINT8, .rank = 3, .shape = {height, width, 3}};
    msl_tensor label = {.data = &class, .dtype = MSL_INT64};
    status = msl_trainer_add(trainer, &image, 1, &label, error);
  } else {
    snprintf(error->message, sizeof error->message, "cannot read '%s' as a binary PPM", path);
  }
  free(pixels);
  if (file) fclose(file);
  return status;
}

static void show(void *context, int32_t done, int32_t epochs, double loss) {
  (void)context;
  printf("epoch %d of %d: loss %.6f\n", done, epochs, loss);
}

int main(int argc, char **argv) {
  if (argc < 13 || argc % 2 == 0) {
    fprintf(stderr, "usage: teach MODEL.msl OUT.msl, then five or more of: CLASS PICTURE.ppm\n");
    return 2;
  }
  size_t count = (size_t)(argc - 3) / 2, held = count / 5;
  msl_model *model = NULL;
  msl_trainer *trainer = NULL;
  msl_training how = {.on_epoch = show};
  msl_score before, after;
  msl_error error;

  msl_status status = msl_model_open(argv[1], &model, &error);
  if (!status) status = msl_trainer_open(model, NULL, &trainer, &error);
  for (int i = 3; i < argc && !status; i += 2) {
    status = add_picture(trainer, argv[i + 1], atoi(argv[i]), &error);
  }
  if (!status) status = msl_trainer_fit(trainer, 0, count - held, &how, NULL, &error);
  if (!status) {
    status = msl_trainer_accept(trainer, count - held, held, NULL, 0, &before, &after, &error);
  }
  if (!status) status = msl_trainer_save(trainer, argv[2], &error);
  if (status) {
    fprintf(stderr, "%s\n", error.message);
  } else {
    printf("held out: %.0f%% right, from %.0f%%\n", 100 * after.accuracy, 100 * before.accuracy);
  }
  msl_trainer_close(trainer);
  msl_model_close(model);
  return status == MSL_CHECK_FAILED ? 1 : status ? 2 : 0;
}
