/* What the native methods of org.mslite.Native share. That class describes them. */
#pragma once
#include <jni.h>
#include <string.h>

#include "message.h"
#include "platform.h"

#define METHOD(type, name, ...) \
  JNIEXPORT type Java_org_mslite_Native_##name(JNIEnv *env UNUSED, jclass class UNUSED, __VA_ARGS__)
#define UNUSED __attribute__((unused))
#define TENSOR_WORDS (3 + MSL_MAX_RANK)

static inline void *pointer(jlong address) { return (void *)(uintptr_t)address; }
static inline jlong address_of(const void *pointer) { return (jlong)(uintptr_t)pointer; }

static inline void *start_of(JNIEnv *env, jobject buffer) {
  return (*env)->GetDirectBufferAddress(env, buffer);
}

static inline size_t size_of(JNIEnv *env, jobject buffer) {
  return (size_t)(*env)->GetDirectBufferCapacity(env, buffer);
}

/* NULL means that an exception is pending. */
static inline jbyteArray new_bytes(JNIEnv *env, const void *bytes, size_t size) {
  jbyteArray array = (*env)->NewByteArray(env, size > INT32_MAX ? INT32_MAX : (jsize)size);
  if (array) (*env)->SetByteArrayRegion(env, array, 0, (jsize)size, bytes);
  return array;
}

static inline jbyteArray new_text(JNIEnv *env, const char *text) {
  return new_bytes(env, text, strlen(text));
}

/* Only memory may be released after this, until the method returns. */
static inline void throw_unless_ok(JNIEnv *env, msl_status status, const msl_error *error) {
  if (status == MSL_OK) return;
  jclass type = (*env)->FindClass(env, "org/mslite/MsliteException");
  jmethodID create = type ? (*env)->GetMethodID(env, type, "<init>", "(I[B)V") : NULL;
  jbyteArray message = create ? new_text(env, error->message) : NULL;
  jobject exception = message ? (*env)->NewObject(env, type, create, (jint)status, message) : NULL;
  if (exception) (*env)->Throw(env, exception);
}

/* The call explains a failure in `error`. */
#define CHECKED(call)                   \
  do {                                  \
    msl_error error;                    \
    throw_unless_ok(env, call, &error); \
  } while (0)

/* Why a check failed, or NULL. It throws if there is no verdict. */
static inline jbyteArray verdict(JNIEnv *env, msl_status status, const msl_error *error) {
  if (status == MSL_CHECK_FAILED) return new_text(env, error->message);
  throw_unless_ok(env, status, error);
  return NULL;
}

/* The copy is NULL for a null array, and goes to msl_release. */
static inline msl_status copy_text(JNIEnv *env, jbyteArray array, char **text, msl_error *error) {
  *text = NULL;
  if (!array) return MSL_OK;
  jsize size = (*env)->GetArrayLength(env, array);
  if (!(*text = msl_allocate((size_t)size))) return msl_out_of_memory(error);
  (*env)->GetByteArrayRegion(env, array, 0, size, (jbyte *)*text);
  return MSL_OK;
}

static inline size_t tensor_count(JNIEnv *env, jlongArray words) {
  return (size_t)(*env)->GetArrayLength(env, words) / TENSOR_WORDS;
}

/* With room for `spare` more, for msl_release. NULL if there is no memory. */
static inline msl_tensor *get_tensors(JNIEnv *env, jlongArray array, size_t spare) {
  size_t count = tensor_count(env, array);
  msl_tensor *tensors = msl_allocate((count + spare) * sizeof *tensors);
  for (size_t i = 0; tensors && i < count; i++) {
    jlong words[TENSOR_WORDS];
    (*env)->GetLongArrayRegion(env, array, (jsize)i * TENSOR_WORDS, TENSOR_WORDS, words);
    tensors[i] = (msl_tensor){pointer(words[0]), (int32_t)words[1], (int32_t)words[2], {0}};
    memcpy(tensors[i].shape, words + 3, sizeof tensors[i].shape);
  }
  return tensors;
}

static inline void put_tensor(JNIEnv *env, jlongArray array, size_t index,
                              const msl_tensor *tensor) {
  jlong words[TENSOR_WORDS] = {address_of(tensor->data), tensor->dtype, tensor->rank};
  memcpy(words + 3, tensor->shape, sizeof tensor->shape);
  (*env)->SetLongArrayRegion(env, array, (jsize)index * TENSOR_WORDS, TENSOR_WORDS, words);
}

static inline msl_options options_of(const char *graph, jint threads, jlong memory_limit) {
  return (msl_options){.graph = graph, .threads = threads, .memory_limit = (uint64_t)memory_limit};
}

static inline int is_set(void *flag) { return *(volatile const char *)flag; }

static inline msl_options stoppable(JNIEnv *env, msl_options options, jobject stop) {
  options.should_stop = is_set;
  options.context = start_of(env, stop);
  return options;
}
