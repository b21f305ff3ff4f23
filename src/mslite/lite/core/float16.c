/* Moves a model's products to the kernels that multiply in float16. */
#include <string.h>

#include "cpu.h"
#include "message.h"
#include "model.h"
#include "platform.h"

static const msl_kernel *twin_of(const msl_isa *isa, const char *name) {
  size_t length = strlen(name);
  for (const msl_kernel *twin = isa->kernels; twin->name; twin++) {
    bool is_longer = strlen(twin->name) > length && !memcmp(twin->name, name, length);
    if (is_longer && !strcmp(twin->name + length, "_float16")) return twin;
  }
  return NULL;
}

static bool has_twins(const msl_isa *isa) {
  const msl_kernel *kernel = isa->kernels;
  while (kernel->name && !twin_of(isa, kernel->name)) kernel++;
  return kernel->name;
}

msl_status msl_model_use_float16(msl_model *model, msl_error *error) {
  if (!msl_cpu_has(MSL_CPU_FLOAT16)) {
    return msl_fail(error, MSL_UNSUPPORTED, "float16 arithmetic needs an Armv8.2 processor");
  }
  if (!has_twins(model->isa)) {
    return msl_fail(error, MSL_UNSUPPORTED,
                    "this library has no float16 kernels\nTo fix: build it with --float16");
  }
  for (msl_graph *graph = model->graphs; graph < model->graphs + model->graph_count; graph++) {
    for (msl_step *step = graph->steps; step < graph->steps + graph->step_count; step++) {
      const msl_kernel *twin = step->packed ? twin_of(model->isa, step->kernel->name) : NULL;
      if (twin) step->kernel = twin, model->is_in_float16 = true;
    }
  }
  msl_release(model->packed);
  model->packed = NULL;
  return msl_choose_kernels(model, error);
}
