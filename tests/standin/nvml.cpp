// A libnvidia-ml.so.1 with one device and no NVLink.

namespace {

constexpr int kNotSupported = 3;
int only_device;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlInit() { return 0; }
int nvmlShutdown() { return 0; }
const char* nvmlErrorString(int) { return "not supported by the stand-in GPU"; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 1;
  return 0;
}

int nvmlDeviceGetHandleByIndex(unsigned, void** device) {
  *device = &only_device;
  return 0;
}

int nvmlDeviceGetHandleByPciBusId(const char*, void** device) {
  return nvmlDeviceGetHandleByIndex(0, device);
}

int nvmlDeviceGetIndex(void*, unsigned* index) {
  *index = 0;
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(void*, int* major, int* minor) {
  *major = 8;
  *minor = 0;
  return 0;
}

int nvmlDeviceGetP2PStatus(void*, void*, int, int* status) {
  *status = 0;
  return 0;
}

int nvmlDeviceGetCurrPcieLinkGeneration(void*, unsigned* generation) {
  *generation = 4;
  return 0;
}

int nvmlDeviceGetCurrPcieLinkWidth(void*, unsigned* lanes) {
  *lanes = 16;
  return 0;
}

int nvmlDeviceGetNvLinkState() { return kNotSupported; }
int nvmlDeviceGetNvLinkRemotePciInfo() { return kNotSupported; }
int nvmlDeviceGetNvLinkCapability() { return kNotSupported; }
int nvmlDeviceGetFieldValues() { return kNotSupported; }
int nvmlDeviceGetPciInfo_v3() { return kNotSupported; }
int nvmlDeviceGetPciInfoExt() { return kNotSupported; }
int nvmlDeviceGetPcieLinkMaxSpeed() { return kNotSupported; }
}
#pragma GCC visibility pop
