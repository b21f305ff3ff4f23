/* What the JDK's jni.h leaves to each system. This serves every target, whatever the JDK runs on.
 */
#pragma once
#include <stdint.h>

#define JNIEXPORT __attribute__((visibility("default")))
#define JNIIMPORT
#define JNICALL

typedef int32_t jint;
typedef int64_t jlong;
typedef int8_t jbyte;
