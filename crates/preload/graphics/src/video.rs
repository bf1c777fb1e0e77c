//! Records the calls of NVDEC and NVENC.

use std::cell::Cell;
use std::ffi::CStr;

use gpuscope_wire::host::graphics_api::{NVDEC, NVENC};

use crate::call::{self, Call};
use crate::exports::{Wrapping, exports};
use crate::stubs;

/// The functions of `NV_ENCODE_API_FUNCTION_LIST`, in its order. An empty name is a reserved field.
#[rustfmt::skip]
const ENCODER_FUNCTIONS: [&CStr; 43] = [
    c"nvEncOpenEncodeSession", c"nvEncGetEncodeGUIDCount", c"nvEncGetEncodeProfileGUIDCount",
    c"nvEncGetEncodeProfileGUIDs", c"nvEncGetEncodeGUIDs", c"nvEncGetInputFormatCount", c"nvEncGetInputFormats",
    c"nvEncGetEncodeCaps", c"nvEncGetEncodePresetCount", c"nvEncGetEncodePresetGUIDs", c"nvEncGetEncodePresetConfig",
    c"nvEncInitializeEncoder", c"nvEncCreateInputBuffer", c"nvEncDestroyInputBuffer", c"nvEncCreateBitstreamBuffer",
    c"nvEncDestroyBitstreamBuffer", c"nvEncEncodePicture", c"nvEncLockBitstream", c"nvEncUnlockBitstream",
    c"nvEncLockInputBuffer", c"nvEncUnlockInputBuffer", c"nvEncGetEncodeStats", c"nvEncGetSequenceParams",
    c"nvEncRegisterAsyncEvent", c"nvEncUnregisterAsyncEvent", c"nvEncMapInputResource", c"nvEncUnmapInputResource",
    c"nvEncDestroyEncoder", c"nvEncInvalidateRefFrames", c"nvEncOpenEncodeSessionEx", c"nvEncRegisterResource",
    c"nvEncUnregisterResource", c"nvEncReconfigureEncoder", c"", c"nvEncCreateMVBuffer", c"nvEncDestroyMVBuffer",
    c"nvEncRunMotionEstimationOnly", c"nvEncGetLastErrorString", c"nvEncSetIOCudaStreams",
    c"nvEncGetEncodePresetConfigEx", c"nvEncGetSequenceParamEx", c"nvEncRestoreEncoderState", c"nvEncLookaheadPicture",
];

exports! {
    cuvidGetDecoderCaps cuvidCreateDecoder cuvidDestroyDecoder cuvidReconfigureDecoder cuvidDecodePicture
    cuvidGetDecodeStatus cuvidMapVideoFrame cuvidUnmapVideoFrame cuvidMapVideoFrame64 cuvidUnmapVideoFrame64
    cuvidCtxLockCreate cuvidCtxLockDestroy cuvidCtxLock cuvidCtxUnlock
    cuvidCreateVideoParser cuvidParseVideoData cuvidDestroyVideoParser
    cuvidCreateVideoSource cuvidCreateVideoSourceW cuvidDestroyVideoSource cuvidSetVideoSourceState
    cuvidGetVideoSourceState cuvidGetSourceVideoFormat cuvidGetSourceAudioFormat
    NvEncodeAPIGetMaxSupportedVersion => timed;
    NvEncodeAPICreateInstance => create_encoder_functions;
}

/// How a function is wrapped. It is `None` unless video is recorded.
pub fn wrapping(name: &[u8]) -> Option<Wrapping> {
    observer(name)
        .filter(|_| crate::settings().video)
        .map(|observe| (if name.starts_with(b"cuvid") { NVDEC } else { NVENC }, observe))
}

/// Records a call. Calls nest, as the parser calls the program back to decode. But some libraries define functions of
/// the same names that only load the real ones, and a call that passes through those counts once.
fn timed(call: &mut Call) {
    thread_local! {
        static RUNNING: Cell<&'static CStr> = const { Cell::new(c"") };
    }
    struct Restore(&'static CStr);
    impl Drop for Restore {
        fn drop(&mut self) {
            RUNNING.set(self.0);
        }
    }
    // The callbacks of C++ programs throw exceptions through the parser.
    let outer = Restore(RUNNING.replace(call.function.name));
    if outer.0 == call.function.name { call.pass_on() } else { call::timed(call) }
}

/// NVENC has no symbols for its functions. It fills a table with them, after two 32-bit fields.
fn create_encoder_functions(call: &mut Call) {
    timed(call);
    if call.result as u32 == 0 {
        // SAFETY: the argument is that table, which has room for hundreds of functions in every version.
        let table = unsafe { &mut *(call.words[0] as *mut [usize; ENCODER_FUNCTIONS.len() + 1]) };
        for (function, name) in table[1..].iter_mut().zip(ENCODER_FUNCTIONS) {
            if *function != 0 && !name.is_empty() {
                *function = stubs::wrap(name, NVENC, *function, timed);
            }
        }
    }
}
