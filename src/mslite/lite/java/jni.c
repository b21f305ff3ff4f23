/* The native methods of org.mslite.Native, which describes them. */
#include <jni.h>
#include <string.h>

#include "message.h"
#include "platform.h"

#define METHOD(type, name, ...) \
  JNIEXPORT type Java_org_mslite_Native_##name(JNIEnv *env UNUSED, jclass class UNUSED, __VA_ARGS__)
#define UNUSED __attribute__((unused))
#define TENSOR_WORDS (3 + MSL_MAX_RANK)

static void *pointer(jlong address) { return (void *)(uintptr_t)address; }
static jlong address_of(const void *pointer) { return (jlong)(uintptr_t)pointer; }

static void *start_of(JNIEnv *env, jobject buffer) {
  return (*env)->GetDirectBufferAddress(env, buffer);
}

static size_t size_of(JNIEnv *env, jobject buffer) {
  return (size_t)(*env)->GetDirectBufferCapacity(env, buffer);
}

/* NULL means that an exception is pending. */
static jbyteArray new_bytes(JNIEnv *env, const void *bytes, size_t size) {
  jbyteArray array = (*env)->NewByteArray(env, size > INT32_MAX ? INT32_MAX : (jsize)size);
  if (array) (*env)->SetByteArrayRegion(env, array, 0, (jsize)size, bytes);
  return array;
}

static jbyteArray new_text(JNIEnv *env, const char *text) {
  return new_bytes(env, text, strlen(text));
}

/* Only memory may be released after this, until the method returns. */
static void throw_unless_ok(JNIEnv *env, msl_status status, const msl_error *error) {
  if (status == MSL_OK) return;
  jclass type = (*env)->FindClass(env, "org/mslite/MsliteException");
  jmethodID create = type ? (*env)->GetMethodID(env, type, "<init>", "(I[B)V") : NULL;
  jbyteArray message = create ? new_text(env, error->message) : NULL;
  jobject exception = message ? (*env)->NewObject(env, type, create, (jint)status, message) : NULL;
  if (exception) (*env)->Throw(env, exception);
}

/* The copy is NULL for a null array, and goes to msl_release. */
static msl_status copy_text(JNIEnv *env, jbyteArray array, char **text, msl_error *error) {
  *text = NULL;
  if (!array) return MSL_OK;
  jsize size = (*env)->GetArrayLength(env, array);
  if (!(*text = msl_allocate((size_t)size))) return msl_out_of_memory(error);
  (*env)->GetByteArrayRegion(env, array, 0, size, (jbyte *)*text);
  return MSL_OK;
}

static size_t tensor_count(JNIEnv *env, jlongArray words) {
  return (size_t)(*env)->GetArrayLength(env, words) / TENSOR_WORDS;
}

static msl_tensor get_tensor(JNIEnv *env, jlongArray array, size_t index) {
  jlong words[TENSOR_WORDS];
  (*env)->GetLongArrayRegion(env, array, (jsize)index * TENSOR_WORDS, TENSOR_WORDS, words);
  msl_tensor tensor = {pointer(words[0]), (int32_t)words[1], (int32_t)words[2], {0}};
  memcpy(tensor.shape, words + 3, sizeof tensor.shape);
  return tensor;
}

static void put_tensor(JNIEnv *env, jlongArray array, size_t index, const msl_tensor *tensor) {
  jlong words[TENSOR_WORDS] = {address_of(tensor->data), tensor->dtype, tensor->rank};
  memcpy(words + 3, tensor->shape, sizeof tensor->shape);
  (*env)->SetLongArrayRegion(env, array, (jsize)index * TENSOR_WORDS, TENSOR_WORDS, words);
}

static jboolean put_port(JNIEnv *env, jlongArray array, const msl_port *port) {
  if (!port) return JNI_FALSE;
  msl_tensor named = {port->name, port->dtype, port->rank, {0}};
  memcpy(named.shape, port->shape, sizeof named.shape);
  put_tensor(env, array, 0, &named);
  return JNI_TRUE;
}

static msl_options options_of(const char *graph, jint threads, jlong memory_limit) {
  return (msl_options){.graph = graph, .threads = threads, .memory_limit = (uint64_t)memory_limit};
}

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
  msl_error error;
  const void *bytes = start_of(env, buffer);
  throw_unless_ok(env, msl_model_from_memory(bytes, size_of(env, buffer), &model, &error), &error);
  return address_of(model);
}

METHOD(jlong, openDescriptor, jint file, jlong offset, jlong size) {
  msl_model *model;
  msl_error error;
  throw_unless_ok(env, msl_model_from_descriptor(file, offset, size, &model, &error), &error);
  return address_of(model);
}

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
  if (status == MSL_CHECK_FAILED) return new_text(env, error.message);
  throw_unless_ok(env, status, &error);
  return NULL;
}

static int is_set(void *flag) { return *(volatile const char *)flag; }

METHOD(jlong, openInterpreter, jlong model, jbyteArray graph_bytes, jint threads,
       jlong memory_limit, jobject stop) {
  msl_interpreter *interpreter = NULL;
  msl_error error;
  char *graph;
  msl_status status = copy_text(env, graph_bytes, &graph, &error);
  msl_options options = options_of(graph, threads, memory_limit);
  options.should_stop = is_set;
  options.context = start_of(env, stop);
  if (status == MSL_OK) {
    status = msl_interpreter_open(pointer(model), &options, &interpreter, &error);
  }
  msl_release(graph);
  throw_unless_ok(env, status, &error);
  return address_of(interpreter);
}

METHOD(void, closeInterpreter, jlong interpreter) { msl_interpreter_close(pointer(interpreter)); }

METHOD(jboolean, port, jlong interpreter, jint list, jint index, jlongArray words) {
  const msl_port *(*lists[])(const msl_interpreter *, size_t) = {msl_input, msl_output, msl_state};
  return put_port(env, words, lists[list](pointer(interpreter), (size_t)index));
}

METHOD(void, run, jlong interpreter, jlongArray input_words, jlongArray output_words) {
  size_t inputs = tensor_count(env, input_words), outputs = tensor_count(env, output_words);
  msl_error error;
  /* This cannot overflow: the arrays are larger, and are in memory. */
  msl_tensor *tensors = msl_allocate((inputs + outputs) * sizeof *tensors);
  for (size_t i = 0; tensors && i < inputs; i++) tensors[i] = get_tensor(env, input_words, i);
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
  msl_error error;
  throw_unless_ok(env, msl_set_state(pointer(interpreter), (size_t)index, NULL, &error), &error);
}
