/* Calls a compiled library's `main` on Relax's VM, through TVM's C ABI.
 *
 * As a program it is started by a device's shell. With -DSERVED it is a library that an RPC
 * server loads. Either way a request is a file:
 *
 *   DEVICE_TYPE DEVICE_INDEX LIBRARY COUNT \n  and COUNT tensors
 *
 * and so is the reply: the outputs and then the inputs as they are after the call, or the words
 * of an error. A tensor is
 *
 *   TYPE_CODE BITS LANES RANK SIZE... \n  and its bytes
 */
#define _GNU_SOURCE
#include <inttypes.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tvm/ffi/c_api.h>

enum { SUCCEEDED = 0, RAISED = 1, BROKEN = 2, MAX_RANK = 64, MAX_PATH = 4096, POOLED = 2 };

#define COUNT(...) (int)(sizeof((TVMFFIAny[]){__VA_ARGS__}) / sizeof(TVMFFIAny))
#define GLOBAL(name, ...) call(global(name), (TVMFFIAny[]){__VA_ARGS__}, COUNT(__VA_ARGS__))
#define INT(value) ((TVMFFIAny){.type_index = kTVMFFIInt, .v_int64 = (value)})
#define TEXT(value) ((TVMFFIAny){.type_index = kTVMFFIRawStr, .v_c_str = (value)})
#define POINTER(value) ((TVMFFIAny){.type_index = kTVMFFIOpaquePtr, .v_ptr = (value)})
#define NONE ((TVMFFIAny){.type_index = kTVMFFINone})

static jmp_buf escape;
static FILE *request, *reply;
/* What is released after the call: TVM's objects, and memory as opaque pointers. */
static TVMFFIAny *held;
static size_t held_count;

static void require(int holds) {
  if (!holds) longjmp(escape, BROKEN);
}

static TVMFFIAny hold(TVMFFIAny value) {
  require((held = realloc(held, (held_count + 1) * sizeof *held)) != NULL);
  return held[held_count++] = value;
}

static void *allocate(size_t size) {
  void *memory = malloc(size + 1);
  require(memory != NULL);
  return hold(POINTER(memory)).v_ptr;
}

static void release(void) {
  while (held_count) {
    TVMFFIAny value = held[--held_count];
    if (value.type_index == kTVMFFIOpaquePtr) free(value.v_ptr);
    if (value.type_index >= kTVMFFIStaticObjectBegin) TVMFFIObjectDecRef(value.v_obj);
  }
}

static TVMFFIAny call(TVMFFIAny function, TVMFFIAny *arguments, int count) {
  TVMFFIAny result = NONE;
  require(function.type_index == kTVMFFIFunction && function.v_obj);
  if (TVMFFIFunctionCall(function.v_obj, arguments, count, &result)) longjmp(escape, RAISED);
  return hold(result);
}

static TVMFFIAny global(const char *name) {
  TVMFFIByteArray key = {name, strlen(name)};
  TVMFFIObjectHandle found = NULL;
  require(!TVMFFIFunctionGetGlobal(&key, &found) && found);
  return hold((TVMFFIAny){.type_index = kTVMFFIFunction, .v_obj = found});
}

static TVMFFIAny member(TVMFFIAny module, const char *name) {
  return GLOBAL("ffi.ModuleGetFunction", module, TEXT(name), {.type_index = kTVMFFIBool});
}

static DLTensor *view(TVMFFIAny tensor) { return (DLTensor *)(tensor.v_obj + 1); }

static size_t byte_size(const DLTensor *tensor) {
  size_t size = (tensor->dtype.bits * tensor->dtype.lanes + 7) / 8;
  for (int axis = 0; axis < tensor->ndim; axis++) size *= tensor->shape[axis];
  return size;
}

static TVMFFIAny read_tensor(DLDevice device) {
  TVMFFIAny sizes[MAX_RANK], dtype = {.type_index = kTVMFFIDataType};
  DLDataType *type = &dtype.v_dtype;
  int rank;
  require(fscanf(request, "%hhu %hhu %hu %d", &type->code, &type->bits, &type->lanes, &rank) == 4);
  require(rank <= MAX_RANK);
  for (int axis = 0; axis < rank; axis++) {
    sizes[axis] = INT(0);
    require(fscanf(request, "%" SCNd64, &sizes[axis].v_int64) == 1);
  }
  TVMFFIAny tensor = GLOBAL("runtime.TVMTensorAllocWithScope", call(global("ffi.Shape"), sizes, rank),
                            dtype, {.type_index = kTVMFFIDevice, .v_device = device}, NONE);
  size_t size = byte_size(view(tensor));
  void *data = allocate(size);
  require(fgetc(request) == '\n' && fread(data, 1, size, request) == size);
  GLOBAL("runtime.TVMTensorCopyFromBytes", tensor, POINTER(data), INT(size));
  return tensor;
}

static void write_tensor(TVMFFIAny tensor) {
  if (tensor.type_index != kTVMFFITensor) {
    TVMFFIErrorSetRaisedFromCStr("TypeError", "an output is no tensor");
    longjmp(escape, RAISED);
  }
  const DLTensor *layout = view(tensor);
  size_t size = byte_size(layout);
  void *data = allocate(size);
  GLOBAL("runtime.TVMTensorCopyToBytes", tensor, POINTER(data), INT(size));
  DLDataType type = layout->dtype;
  fprintf(reply, "%d %d %d %d", type.code, type.bits, type.lanes, layout->ndim);
  for (int axis = 0; axis < layout->ndim; axis++) fprintf(reply, " %" PRId64, layout->shape[axis]);
  require(fputc('\n', reply) != EOF && fwrite(data, 1, size, reply) == size);
}

static void invoke(const char *folder) {
  char name[256], path[MAX_PATH + sizeof name];
  int type, index, count;
  require(fscanf(request, "%d %d %255s %d", &type, &index, name, &count) == 4);
  snprintf(path, sizeof path, "%s/%s", folder, name);
  TVMFFIAny library = GLOBAL("ffi.ModuleLoadFromFile", TEXT(path));
  TVMFFIAny machine = call(member(library, "vm_load_executable"), NULL, 0);
  /* Shape functions run on the CPU, so that is always the last device. */
  TVMFFIAny devices[] = {INT(type), INT(index), INT(POOLED), INT(kDLCPU), INT(0), INT(POOLED)};
  call(member(machine, "vm_initialization"), devices, type == kDLCPU ? 3 : 6);
  TVMFFIAny *inputs = allocate(count * sizeof *inputs);
  for (int n = 0; n < count; n++) inputs[n] = read_tensor((DLDevice){type, index});
  TVMFFIAny outputs = call(member(machine, "main"), inputs, count);
  int64_t total = GLOBAL("ffi.ArraySize", outputs).v_int64;
  for (int64_t n = 0; n < total; n++) write_tensor(GLOBAL("ffi.ArrayGetItem", outputs, INT(n)));
  for (int n = 0; n < count; n++) write_tensor(inputs[n]);
}

static void write_error(const char *path) {
  TVMFFIObjectHandle error = NULL;
  TVMFFIErrorMoveFromRaised(&error);
  if (!(reply = freopen(path, "wb", reply)) || !error) return;
  const TVMFFIErrorCell *cell = (TVMFFIErrorCell *)((TVMFFIObject *)error + 1);
  fprintf(reply, "%.*s: %.*s", (int)cell->kind.size, cell->kind.data, (int)cell->message.size,
          cell->message.data);
  TVMFFIObjectDecRef(error);
}

static int execute(const char *folder, const char *request_path, const char *reply_path) {
  if (!(request = fopen(request_path, "rb")) || !(reply = fopen(reply_path, "wb"))) return BROKEN;
  int status = setjmp(escape);
  if (status == SUCCEEDED) invoke(folder);
  if (status == RAISED) write_error(reply_path);
  release();
  fclose(request);
  return !reply || fclose(reply) ? BROKEN : status;
}

#ifdef SERVED
#include "served.c"
#else
/* Without arguments, it only shows that TVM's runtime loads. */
int main(int count, char **arguments) {
  return count == 3 ? execute(".", arguments[1], arguments[2]) : SUCCEEDED;
}
#endif
