#define _DEFAULT_SOURCE
#define _FILE_OFFSET_BITS 64
#include "arrays.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* By msl_dtype. */
static const char *const CODES[] = {"",   "f4", "f2", "f8", "b1", "i1", "i2",
                                    "i4", "i8", "u1", "u2", "u4", "u8"};

size_t element_bytes(int32_t dtype) { return (size_t)(CODES[dtype][1] - '0'); }

size_t element_count(const msl_tensor *tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (__builtin_mul_overflow(count, tensor->shape[axis], &count)) return SIZE_MAX;
  }
  return count;
}

static const char *parse_header(const char *header, msl_tensor *tensor, int *is_by_columns) {
  const char *type = strstr(header, "'descr': '"), *shape = strstr(header, "'shape': (");
  if (!type || !shape) return "it does not hold plain numbers";
  type += 10;
  for (int32_t dtype = MSL_FLOAT32; dtype <= MSL_UINT64; dtype++) {
    int is_little = *type == '<' || *type == '|';
    if (is_little && !strncmp(type + 1, CODES[dtype], 2) && type[3] == '\'') tensor->dtype = dtype;
  }
  if (!tensor->dtype) return "its type is not a little-endian integer, float or boolean";
  *is_by_columns = strstr(header, "'fortran_order': True") != NULL;
  for (shape += 10; *shape != ')'; shape += strspn(shape, "L, ")) {
    char *end;
    long long size = strtoll(shape, &end, 10);
    if (end == shape || size < 0) return "its shape is damaged";
    if (tensor->rank == MSL_MAX_RANK) return "it has more than 8 dimensions";
    tensor->shape[tensor->rank++] = size;
    shape = end;
  }
  return NULL;
}

/* numpy.save keeps a transposed array in that order. */
static int read_by_columns(FILE *file, const msl_tensor *tensor, char *data) {
  size_t count = element_count(tensor), width = element_bytes(tensor->dtype);
  for (size_t i = 0; i < count; i++) {
    size_t at = 0, rest = i;
    for (int axis = 0; axis < tensor->rank; axis++) {
      size_t size = (size_t)tensor->shape[axis];
      at = at * size + rest % size, rest /= size;
    }
    if (fread(data + at * width, width, 1, file) != 1) return 0;
  }
  return 1;
}

static const char *read_from(FILE *file, msl_tensor *tensor) {
  unsigned char start[12] = {0};
  char header[4096] = {0};
  if (fread(start, 8, 1, file) != 1 || memcmp(start, "\x93NUMPY", 6)) return "it is no .npy file";
  if (fread(start + 8, start[6] == 1 ? 2 : 4, 1, file) != 1) return "it is truncated";
  size_t length = start[8] | (size_t)start[9] << 8, bytes;
  if (start[10] || start[11] || length >= sizeof header) return "it does not hold plain numbers";
  if (fread(header, 1, length, file) != length) return "it is truncated";
  int is_by_columns;
  const char *reason = parse_header(header, tensor, &is_by_columns);
  if (reason) return reason;
  if (__builtin_mul_overflow(element_count(tensor), element_bytes(tensor->dtype), &bytes) ||
      bytes == SIZE_MAX || !(tensor->data = malloc(bytes + 1))) {
    return "it is too large for the memory";
  }
  char *data = (char *)tensor->data;
  int is_whole =
      is_by_columns ? read_by_columns(file, tensor, data) : fread(data, 1, bytes, file) == bytes;
  return is_whole ? NULL : "it is truncated";
}

const char *read_npy(const char *path, msl_tensor *tensor) {
  *tensor = (msl_tensor){0};
  FILE *file = fopen(path, "rb");
  if (!file) return strerror(errno);
  const char *reason = read_from(file, tensor);
  fclose(file);
  return reason;
}

enum { HEADER_BYTES = 256 }; /* of an .npy: room for eight sizes of any length */

static void format_header(char *header, const msl_tensor *tensor) {
  memcpy(header, "\x93NUMPY\x01\x00\xf6\x00", 10);
  int at = 10 + sprintf(header + 10, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                        CODES[tensor->dtype]);
  for (int axis = 0; axis < tensor->rank; axis++) {
    at += sprintf(header + at, "%" PRId64 ",", tensor->shape[axis]);
  }
  at += sprintf(header + at, ")}");
  memset(header + at, ' ', (size_t)(HEADER_BYTES - at));
  header[HEADER_BYTES - 1] = '\n';
}

static uint32_t crc_of(uint32_t crc, const void *bytes, size_t size) {
  crc = ~crc;
  for (size_t i = 0; i < size; i++) {
    crc ^= ((const uint8_t *)bytes)[i];
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
  }
  return ~crc;
}

static void put(FILE *file, uint64_t number, int bytes) {
  for (int i = 0; i < bytes; i++) fputc((int)(number >> 8 * i & 0xFF), file);
}

/* A stored member of a zip file: its own header and content, or its entry in the directory.
 * Returns the bytes that the former takes. */
static uint64_t put_member(FILE *file, const char *name, const msl_tensor *tensor, int is_entry,
                           uint64_t start) {
  char header[HEADER_BYTES];
  format_header(header, tensor);
  size_t bytes = element_count(tensor) * element_bytes(tensor->dtype), length = strlen(name) + 4;
  put(file, is_entry ? 0x001402014B50 : 0x04034B50, is_entry ? 6 : 4);
  put(file, 20, 2), put(file, 1 << 11, 2); /* The version that it needs; names in UTF-8. */
  put(file, 0, 4), put(file, 0x21, 2);     /* Not compressed; dated 1980. */
  put(file, crc_of(crc_of(0, header, sizeof header), tensor->data, bytes), 4);
  put(file, sizeof header + bytes, 4), put(file, sizeof header + bytes, 4), put(file, length, 4);
  if (is_entry) put(file, 0, 6), put(file, 0, 4), put(file, start, 4);
  fprintf(file, "%s.npy", name);
  if (!is_entry) fwrite(header, sizeof header, 1, file);
  if (!is_entry && bytes) fwrite(tensor->data, bytes, 1, file);
  return 30 + length + sizeof header + bytes;
}

static const char *write_to(FILE *file, const msl_interpreter *interpreter,
                            const msl_tensor *outputs, size_t count) {
  uint64_t end = 0, directory_bytes = 0;
  for (int is_entry = 0; is_entry < 2; is_entry++) {
    end = 0;
    for (size_t i = 0; i < count; i++) {
      const char *name = msl_output(interpreter, i)->name;
      end += put_member(file, name, &outputs[i], is_entry, end);
      if (is_entry) directory_bytes += 46 + strlen(name) + 4;
      if (end > UINT32_MAX || i == UINT16_MAX || strlen(name) > UINT16_MAX - 4) {
        return "the outputs take more than 4 GB, or have too many or too long names";
      }
    }
  }
  put(file, 0x06054B50, 8), put(file, count, 2), put(file, count, 2);
  put(file, directory_bytes, 4), put(file, end, 6);
  return ferror(file) ? strerror(errno) : NULL;
}

/* Beside its place and then renamed, so that a failure leaves an old file whole. */
const char *write_npz(const char *path, const msl_interpreter *interpreter,
                      const msl_tensor *outputs, size_t count) {
  char draft[4200];
  struct stat facts;
  int is_special = stat(path, &facts) == 0 && !S_ISREG(facts.st_mode); /* such as /dev/null */
  if (snprintf(draft, sizeof draft, is_special ? "%s" : "%s.part", path) >= (int)sizeof draft) {
    return strerror(ENAMETOOLONG);
  }
  FILE *file = fopen(draft, "wb");
  if (!file) return strerror(errno);
  const char *reason = write_to(file, interpreter, outputs, count);
  if (fclose(file) && !reason) reason = strerror(errno);
  if (is_special) return reason;
  if (!reason && rename(draft, path)) reason = strerror(errno);
  if (reason) remove(draft);
  return reason;
}
