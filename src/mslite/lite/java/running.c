/* The native methods of org.mslite.Native that serve its Model and its Interpreter. */
#include "binding.h"

METHOD(jlong, address, jobject buffer) { return address_of(start_of(env, buffer)); }

METHOD(void, read, jlong address, jobject buffer) {
  size_t size = size_of(env, buffer);
  if (size) memcpy(start_of(env, buffer), pointer(address), size);
}

METHOD(jbyteArray, text, jlong address) { return new_text(env, pointer(address)); }

METHOD(jlong, openPath, jbyteArray path_bytes) {
  msl_model *model = NULL;
  msl_error error;
  char *path;
  msl_status status = copy_text(env, path_bytes, &path, &error);
  if (status == MSL_OK) status = msl_model_open(path, &model, &error);
  msl_release(path);
  throw_unless_ok(env, status, &error);
  return address_of(model);
}

METHOD(jlong, openBuffer, jobject buffer) {
  msl_model *model;
  const void *bytes = start_of(env, buffer);
  CHECKED(msl_model_from_memory(bytes, size_of(env, buffer), &model, &error));
  return address_of(model);
}

METHOD(jlong, openDescriptor, jint file, jlong offset, jlong size) {
  msl_model *model;
  CHECKED(msl_model_from_descriptor(file, offset, size, &model, &error));
  return address_of(model);
}

METHOD(void, useFloat16, jlong model) { CHECKED(msl_model_use_float16(pointer(model), &error)); }

METHOD(void, closeModel, jlong model) { msl_model_close(pointer(model)); }

METHOD(jlong, isa, jlong model) { return address_of(msl_model_isa(pointer(model))); }

METHOD(jbyteArray, attachment, jlong model, jbyteArray name_bytes) {
  msl_error error;
  char *name;
  size_t size;
  msl_status status = copy_text(env, name_bytes, &name, &error);
  const void *bytes = status == MSL_OK ? msl_attachment(pointer(model), name, &size) : NULL;
  msl_release(name);
  throw_unless_ok(env, status, &error);
  return bytes ? new_bytes(env, bytes, size) : NULL;
}

METHOD(void, selfCheck, jlong model, jbyteArray graph_bytes, jint threads, jlong memory_limit) {
  msl_error error;
  char *graph;
  msl_status status = copy_text(env, graph_bytes, &graph, &error);
  msl_options options = options_of(graph, threads, memory_limit);
  if (status == MSL_OK) status = msl_self_check(pointer(model), &options, &error);
  msl_release(graph);
  throw_unless_ok(env, status, &error);
}

static msl_status replay(JNIEnv *env, const msl_model *model, const msl_options *options,
                         jbyteArray path_bytes, jobject set, msl_replay_result *result,
                         msl_error *error) {
  if (set) {
    return msl_replay_memory(model, options, start_of(env, set), size_of(env, set), result, error);
  }
  if (!path_bytes) return msl_replay_embedded(model, options, result, error);
  char *path;
  MSL_TRY(copy_text(env, path_bytes, &path, error));
  msl_status status = msl_replay_file(model, options, path, result, error);
  msl_release(path);
  return status;
}

static void put_result(JNIEnv *env, jdoubleArray array, const msl_replay_result *result) {
  for (int row = 0; row <= MSL_TAG_COUNT; row++) {
    const msl_replay_counts *counts = row < MSL_TAG_COUNT ? &result->tags[row] : &result->all;
    jdouble numbers[] = {(jdouble)counts->samples, (jdouble)counts->beyond,
                         (jdouble)counts->changed, counts->max_error};
    (*env)->SetDoubleArrayRegion(env, array, 4 * row, 4, numbers);
  }
  jdouble first_failed = (jdouble)result->first_failed;
  (*env)->SetDoubleArrayRegion(env, array, 4 * (MSL_TAG_COUNT + 1), 1, &first_failed);
}

METHOD(jbyteArray, replay, jlong model, jbyteArray graph_bytes, jint threads, jlong memory_limit,
       jbyteArray path, jobject set, jdoubleArray counts) {
  msl_replay_result result = {0};
  msl_error error;
  char *graph;
  msl_status status = copy_text(env, graph_bytes, &graph, &error);
  msl_options options = options_of(graph, threads, memory_limit);
  if (status == MSL_OK) status = replay(env, pointer(model), &options, path, set, &result, &error);
  msl_release(graph);
  put_result(env, counts, &result);
  return verdict(env, status, &error);
}

METHOD(jlong, openInterpreter, jlong model, jbyteArray graph_bytes, jint threads,
       jlong memory_limit, jobject stop) {
  msl_interpreter *interpreter = NULL;
  msl_error error;
  char *graph;
  msl_status status = copy_text(env, graph_bytes, &graph, &error);
  msl_options options = stoppable(env, options_of(graph, threads, memory_limit), stop);
  if (status == MSL_OK) {
    status = msl_interpreter_open(pointer(model), &options, &interpreter, &error);
  }
  msl_release(graph);
  throw_unless_ok(env, status, &error);
  return address_of(interpreter);
}

METHOD(void, closeInterpreter, jlong interpreter) { msl_interpreter_close(pointer(interpreter)); }

static jboolean put_port(JNIEnv *env, jlongArray array, const msl_port *port) {
  if (!port) return JNI_FALSE;
  msl_tensor named = {port->name, port->dtype, port->rank, {0}};
  memcpy(named.shape, port->shape, sizeof named.shape);
  put_tensor(env, array, 0, &named);
  return JNI_TRUE;
}

METHOD(jboolean, port, jlong interpreter, jint list, jint index, jlongArray words) {
  const msl_port *(*lists[])(const msl_interpreter *, size_t) = {msl_input, msl_output, msl_state};
  return put_port(env, words, lists[list](pointer(interpreter), (size_t)index));
}

METHOD(void, run, jlong interpreter, jlongArray input_words, jlongArray output_words) {
  size_t inputs = tensor_count(env, input_words), outputs = tensor_count(env, output_words);
  msl_error error;
  msl_tensor *tensors = get_tensors(env, input_words, outputs);
  msl_status status =
      tensors ? msl_run(pointer(interpreter), tensors, inputs, tensors + inputs, outputs, &error)
              : msl_out_of_memory(&error);
  for (size_t i = 0; status == MSL_OK && i < outputs; i++) {
    put_tensor(env, output_words, i, &tensors[inputs + i]);
  }
  msl_release(tensors);
  throw_unless_ok(env, status, &error);
}

METHOD(void, resetState, jlong interpreter, jint index) {
  CHECKED(msl_set_state(pointer(interpreter), (size_t)index, NULL, &error));
}
