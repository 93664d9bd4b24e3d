#include <cstddef>

#include <cupti_activity.h>
#include <cupti_version.h>

#include "cupti_records.h"

namespace onpar::injection {

#if CUPTI_API_VERSION >= 130000
using Kernel = CUpti_ActivityKernel10;
using Copy = CUpti_ActivityMemcpy6;
#elif CUPTI_API_VERSION >= 18
using Kernel = CUpti_ActivityKernel8;
using Copy = CUpti_ActivityMemcpy5;
#else
using Kernel = CUpti_ActivityKernel7;
using Copy = CUpti_ActivityMemcpy5;
#endif

static_assert(offsetof(KernelRecord, start) == offsetof(Kernel, start));
static_assert(offsetof(KernelRecord, device) == offsetof(Kernel, deviceId));
static_assert(offsetof(KernelRecord, stream) == offsetof(Kernel, streamId));
static_assert(offsetof(KernelRecord, correlation) == offsetof(Kernel, correlationId));
static_assert(offsetof(KernelRecord, name) == offsetof(Kernel, name));
static_assert(offsetof(CopyRecord, source_memory) == offsetof(Copy, srcKind));
static_assert(offsetof(CopyRecord, start) == offsetof(Copy, start));
static_assert(offsetof(CopyRecord, correlation) == offsetof(Copy, correlationId));
static_assert(offsetof(CopyRecord, correlation) == offsetof(CUpti_ActivityMemset4, correlationId));
static_assert(offsetof(CopyRecord, stream) == offsetof(CUpti_ActivityMemcpyPtoP4, streamId));
static_assert(offsetof(PeerCopyRecord, correlation) == offsetof(CUpti_ActivityMemcpyPtoP4, correlationId));
static_assert(offsetof(CallRecord, start) == offsetof(CUpti_ActivityAPI, start));
static_assert(offsetof(CallRecord, correlation) == offsetof(CUpti_ActivityAPI, correlationId));
static_assert(static_cast<int>(Kind::kernel) == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
static_assert(static_cast<int>(Kind::peer_copy) == CUPTI_ACTIVITY_KIND_MEMCPY2);

}  // namespace onpar::injection
