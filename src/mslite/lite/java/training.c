/* The native methods of org.mslite.Native that serve its Trainer. */
#include "binding.h"

/* A negative number is then out of any range. */
#define PLACE(number) ((size_t)(number))

static msl_training get_training(JNIEnv *env, jdoubleArray fields) {
  jdouble x[8];
  (*env)->GetDoubleArrayRegion(env, fields, 0, 8, x);
  return (msl_training){.rate = x[0],
                        .pace = x[1],
                        .momentum = x[2],
                        .proximal = x[3],
                        .optimizer = (int32_t)x[4],
                        .batch_size = (int32_t)x[5],
                        .epochs = (int32_t)x[6],
                        .seed = (uint32_t)(int32_t)x[7]};
}

static void put_score(JNIEnv *env, jdoubleArray array, jsize index, msl_score score) {
  (*env)->SetDoubleArrayRegion(env, array, 2 * index, 2, (jdouble[]){score.loss, score.accuracy});
}

METHOD(jlong, openTrainer, jlong model, jint threads, jlong memory_limit, jobject stop) {
  msl_trainer *trainer;
  msl_options options = stoppable(env, options_of(NULL, threads, memory_limit), stop);
  CHECKED(msl_trainer_open(pointer(model), &options, &trainer, &error));
  return address_of(trainer);
}

METHOD(void, closeTrainer, jlong trainer) { msl_trainer_close(pointer(trainer)); }

METHOD(void, add, jlong trainer, jlongArray inputs_and_label) {
  size_t count = tensor_count(env, inputs_and_label) - 1;
  msl_tensor *tensors = get_tensors(env, inputs_and_label, 0);
  CHECKED(tensors ? msl_trainer_add(pointer(trainer), tensors, count, tensors + count, &error)
                  : msl_out_of_memory(&error));
  msl_release(tensors);
}

METHOD(jint, sampleCount, jlong trainer) { return (jint)msl_trainer_samples(pointer(trainer)); }

METHOD(void, forget, jlong trainer, jint kept) {
  msl_trainer_forget(pointer(trainer), PLACE(kept));
}

METHOD(jdouble, step, jlong trainer, jintArray numbers, jdoubleArray fields) {
  msl_training how = get_training(env, fields);
  size_t count = (size_t)(*env)->GetArrayLength(env, numbers);
  size_t *samples = msl_allocate(count * sizeof *samples);
  for (size_t i = 0; samples && i < count; i++) {
    jint number;
    (*env)->GetIntArrayRegion(env, numbers, (jsize)i, 1, &number);
    samples[i] = PLACE(number);
  }
  double loss = 0;
  CHECKED(samples ? msl_trainer_step(pointer(trainer), samples, count, &how, &loss, &error)
                  : msl_out_of_memory(&error));
  msl_release(samples);
  return loss;
}

METHOD(jdouble, fit, jlong trainer, jint first, jint count, jdoubleArray fields) {
  msl_training how = get_training(env, fields);
  double loss = 0;
  CHECKED(msl_trainer_fit(pointer(trainer), PLACE(first), PLACE(count), &how, &loss, &error));
  return loss;
}

METHOD(void, evaluate, jlong trainer, jint first, jint count, jdoubleArray numbers) {
  msl_score score = {0};
  msl_error error;
  msl_status status =
      msl_trainer_evaluate(pointer(trainer), PLACE(first), PLACE(count), &score, &error);
  put_score(env, numbers, 0, score);
  throw_unless_ok(env, status, &error);
}

METHOD(jbyteArray, accept, jlong trainer, jint first, jint count, jobject set,
       jdoubleArray scores) {
  msl_score before = {0}, after = {0};
  msl_error error;
  msl_status status = msl_trainer_accept(pointer(trainer), PLACE(first), PLACE(count),
                                         set ? start_of(env, set) : NULL,
                                         set ? size_of(env, set) : 0, &before, &after, &error);
  put_score(env, scores, 0, before);
  put_score(env, scores, 1, after);
  return verdict(env, status, &error);
}

METHOD(jbyteArray, weight, jlong trainer, jint index, jlongArray words) {
  msl_tensor weight;
  const char *name = msl_trainer_weight(pointer(trainer), PLACE(index), &weight);
  if (!name) return NULL;
  put_tensor(env, words, 0, &weight);
  return new_text(env, name);
}

METHOD(void, setWeight, jlong trainer, jint index, jobject floats) {
  CHECKED(msl_trainer_set_weight(pointer(trainer), PLACE(index), start_of(env, floats),
                                 size_of(env, floats) / sizeof(float), &error));
}

METHOD(void, reset, jlong trainer) { msl_trainer_reset(pointer(trainer)); }

METHOD(jlong, toModel, jlong trainer) {
  msl_model *model = NULL;
  CHECKED(msl_trainer_model(pointer(trainer), &model, NULL, NULL, &error));
  return address_of(model);
}

METHOD(void, save, jlong trainer, jbyteArray path_bytes) {
  char *path;
  CHECKED(copy_text(env, path_bytes, &path, &error)
              ? MSL_OUT_OF_MEMORY
              : msl_trainer_save(pointer(trainer), path, &error));
  msl_release(path);
}
