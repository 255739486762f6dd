/* A TVM RPC server for an architecture that has no Python here: rpc_server PORT FOLDER. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tvm/ffi/c_api.h>
#include <unistd.h>

static const char *folder;

static int call(const char *name, TVMFFIAny argument, TVMFFIAny *result) {
  TVMFFIObjectHandle function;
  TVMFFIFunctionGetGlobal(&(TVMFFIByteArray){name, strlen(name)}, &function);
  return TVMFFIFunctionCall(function, &argument, 1, result);
}

static int work_path(void *self, const TVMFFIAny *name, int32_t count, TVMFFIAny *result) {
  TVMFFIByteArray text = {name->v_bytes, name->small_str_len};
  if (name->type_index == kTVMFFIRawStr) text = (TVMFFIByteArray){name->v_c_str, strlen(name->v_c_str)};
  if (name->type_index == kTVMFFIStr) text = *(TVMFFIByteArray *)(name->v_obj + 1);
  char path[4096];
  size_t size = snprintf(path, sizeof path, "%s/%.*s", folder, (int)text.size, text.data);
  return TVMFFIStringFromByteArray(&(TVMFFIByteArray){path, size}, result);
}

static int load_module(void *self, const TVMFFIAny *name, int32_t count, TVMFFIAny *result) {
  TVMFFIAny path = {0};
  return work_path(self, name, count, &path) || call("ffi.ModuleLoadFromFile", path, result);
}

static void define(const char *name, TVMFFISafeCallType body) {
  TVMFFIObjectHandle function;
  TVMFFIFunctionCreate(NULL, body, NULL, &function);
  TVMFFIFunctionSetGlobal(&(TVMFFIByteArray){name, strlen(name)}, function, 1);
}

static void serve(int client) {
  int32_t head[2];
  char key[256];
  if (recv(client, head, sizeof head, MSG_WAITALL) != sizeof head || head[1] > sizeof key) return;
  recv(client, key, head[1], MSG_WAITALL);
  head[1] = strlen("server:");
  send(client, head, sizeof head, 0);
  send(client, "server:", head[1], 0);
  call("rpc.ServerLoop", (TVMFFIAny){.type_index = kTVMFFIInt, .v_int64 = client}, &(TVMFFIAny){0});
}

int main(int count, char **arguments) {
  folder = arguments[2];
  define("tvm.rpc.server.workpath", work_path);
  define("tvm.rpc.server.load_module", load_module);
  struct sockaddr_in address = {AF_INET, htons(atoi(arguments[1])), {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 4)) return 1;
  for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client), wait(NULL)) {
    if (fork()) continue;
    serve(client);
    _exit(0);
  }
}
