//! Tells who wrote a kernel, which decides what its user can change.

use crate::names::{demangle, leading_identifiers, without_arguments};

/// The library, compiler or person that a kernel's code comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum KernelOwner {
    /// cuBLAS and cuBLASLt.
    Cublas,
    Cudnn,
    /// A library that is built from the templates of CUTLASS or CuTe.
    Cutlass,
    /// FlashAttention, also the copy in PyTorch.
    FlashAttention,
    /// PyTorch's own kernels.
    PyTorch,
    /// Triton code that `torch.compile` generated.
    Inductor,
    /// A Triton kernel that someone wrote.
    Triton,
    /// Code that XLA generated for JAX or TensorFlow.
    Xla,
    /// NCCL, RCCL and NVSHMEM.
    Nccl,
    /// rocBLAS, hipBLASLt, MIOpen and AMD's other libraries.
    Rocm,
    /// Another known library, such as CUB, CuPy or vLLM.
    OtherLibrary,
    /// CUDA, HIP or Numba code of no known library, which is taken to be the user's.
    UserCuda,
    /// A kernel with a plain name, which both Triton and `extern "C"` give.
    Unknown,
}

/// A test of a kernel's name. All but the last look only at the function and its scopes, as a user's kernel may take a
/// library's types as arguments.
enum Pattern {
    /// The function is in this outermost namespace.
    Namespace(&'static [&'static str]),
    /// The function's own name starts so.
    Prefix(&'static [&'static str]),
    /// The function's own name is exactly this.
    Function(&'static [&'static str]),
    /// The qualified name contains this.
    Part(&'static [&'static str]),
    /// The whole name, with its arguments, contains this. It is for types that a library keeps to itself.
    Argument(&'static [&'static str]),
}

use KernelOwner as Owner;
use Pattern::{Argument, Function, Namespace, Part, Prefix};

/// The first pattern that matches decides.
#[rustfmt::skip]
const PATTERNS: &[(Owner, Pattern)] = &[
    (Owner::Inductor, Prefix(&[
        "triton_poi_", "triton_red_", "triton_per_", "triton_tem_", "triton_for_", "triton_spl_", "triton_unk_", "triton__",
    ])),
    (Owner::Inductor, Function(&["triton_"])),
    (Owner::Nccl, Prefix(&["ncclDevKernel", "ncclKernel", "ncclSym", "rcclKernel", "mscclKernel", "nvshmemi_"])),
    (Owner::Cudnn, Prefix(&["cudnn_generated_", "convolve_common_engine", "implicit_convolve", "precomputed_convolve"])),
    (Owner::Cudnn, Namespace(&["cudnn", "cutlass_cudnn", "xmma_cudnn", "cask_cudnn"])),
    (Owner::Cudnn, Part(&[
        "x_cudnn", "_scudnn", "884cudnn", "1688cudnn", "16816cudnn", "_xmma_fprop", "_xmma_dgrad", "_xmma_wgrad",
    ])),
    (Owner::Cudnn, Argument(&["cudnnKernelDataType_t", "cudnnTensorStruct", "cudnnTensor4dStruct"])),
    (Owner::Cublas, Prefix(&[
        "nvjet_", "sgemm_largek_lds", "maxwell_sgemm", "volta_sgemm", "volta_dgemm", "volta_fp16_s", "volta_s884", "volta_h884",
        "turing_fp16_s", "turing_s1688", "turing_h1688", "ampere_sgemm", "ampere_dgemm", "ampere_igemm", "ampere_fp16_s",
        "ampere_bf16_s", "ampere_s16", "ampere_h16", "magma_sgemm", "gemmSN_", "gemv2N_kernel", "gemv2T_kernel",
        "gemvNSP_kernel", "gemmk1_kernel", "splitKreduce_kernel",
    ])),
    (Owner::Cublas, Namespace(&["cublasLt", "gemvx"])),
    (Owner::Cublas, Part(&["x_cublas", "_xmma_gemm", "internal::gemvx::"])),
    (Owner::Cublas, Argument(&[
        "cublasGemv", "cublasSplitKParams", "cublasTransposeParams", "cublasLtEpilogue_t", "cublasDotParams", "Kernel<cutlass_",
        "Kernel2<cutlass_",
    ])),
    (Owner::Cublas, Prefix(&["cutlass_7", "cutlass_8", "cutlass3x_sm"])),
    (Owner::FlashAttention, Namespace(&["flash", "pytorch_flash"])),
    (Owner::FlashAttention, Argument(&["Flash_fwd_kernel_traits", "Flash_bwd_kernel_traits", "device_kernel<flash::"])),
    (Owner::FlashAttention, Prefix(&["kernel_cutlass_kernel_flash_attn"])),
    (Owner::PyTorch, Namespace(&["at", "at_cuda_detail", "c10d", "torch"])),
    (Owner::PyTorch, Prefix(&["fmha_cutlassF_", "fmha_cutlassB_"])),
    (Owner::PyTorch, Function(&[
        "softmax_warp_forward", "softmax_warp_backward", "elementwise_kernel_with_index", "indexing_backward_kernel",
        "indexing_backward_kernel_stride_1", "indexing_backward_kernel_small_stride", "vectorized_elementwise_kernel",
        "unrolled_elementwise_kernel", "compute_cuda_kernel",
    ])),
    (Owner::Cutlass, Namespace(&["cutlass"])),
    (Owner::Rocm, Prefix(&[
        "Cijk_", "Custom_Cijk_", "rocblas_", "MIOpen", "miopen", "igemm_fwd_gtc", "igemm_bwd_gtc", "igemm_wrw_gtc", "SubTensorOpWith",
        "naive_conv_ab_", "naive_conv_packed_", "naive_conv_nonpacked_", "transpose_NCHW2CNHW", "transpose_CNHW2NCHW",
        "__amd_rocclr_", "batched_transpose_4x", "batched_transpose_16x", "batched_transpose_32x", "batched_transpose_64x",
        "batched_transpose_256x",
    ])),
    (Owner::Rocm, Namespace(&["ck", "ck_tile", "aiter", "rocprim", "hipcub"])),
    (Owner::Xla, Namespace(&["xla", "stream_executor"])),
    (Owner::OtherLibrary, Namespace(&[
        "cub", "thrust", "vllm", "flashinfer", "sgl_hip", "fbgemm_gpu", "tensorrt_llm", "transformer_engine", "deep_ep", "deep_gemm",
        "marlin", "machete", "onnxruntime", "tensorflow", "Eigen", "cusparse", "cudf", "raft",
    ])),
    (Owner::OtherLibrary, Prefix(&[
        "cupy_", "split_embedding_", "multi_tensor_apply_kernel", "regular_fft", "vector_fft", "composite_2way_fft",
    ])),
];

impl KernelOwner {
    /// Classifies a kernel by its mangled or demangled name. A short name lacks the namespaces that tell most.
    pub fn of_name(name: &str) -> Self {
        let demangled = demangle(name);
        let whole = demangled.as_deref().unwrap_or(name);
        let scopes = scopes_of(whole);
        let (outermost, function) = (scopes[0], scopes[scopes.len() - 1]);
        let qualified = scopes.join("::");
        let matches = |pattern: &Pattern| match pattern {
            Namespace(names) => scopes.len() > 1 && names.contains(&outermost),
            Prefix(starts) => starts.iter().any(|start| function.starts_with(start)),
            Function(names) => names.contains(&function),
            Part(parts) => parts.iter().any(|part| qualified.contains(part)),
            Argument(parts) => parts.iter().any(|part| whole.contains(part)),
        };
        match PATTERNS.iter().find(|(_, pattern)| matches(pattern)) {
            Some((owner, _)) => *owner,
            None if whole != function => Self::UserCuda,
            None if is_xla_fusion(function) => Self::Xla,
            // C reserves a leading underscore, with which Triton's authors mark their kernels as private.
            None if function.starts_with('_') || function.contains("triton") => Self::Triton,
            None => Self::Unknown,
        }
    }

    /// Refines the owner by the path of the kernel's source file. Of the compilers for Python, Triton is the one that
    /// gives plain names, and Inductor writes its files under a folder of its own.
    pub fn with_source_file(self, path: &str) -> Self {
        match self {
            Self::Unknown | Self::Triton if path.contains("/torchinductor_") => Self::Inductor,
            Self::Unknown | Self::Triton if path.ends_with(".py") => Self::Triton,
            Self::Unknown | Self::Triton if !path.is_empty() && !path.starts_with('<') => Self::UserCuda,
            known => known,
        }
    }

    /// Returns whether the user can change only how the kernel is called: its shapes, types, layout and backend.
    pub fn is_library(self) -> bool {
        !matches!(self, Self::Triton | Self::UserCuda | Self::Unknown)
    }

    /// Returns the owner's name as it reads in "a kernel of ...".
    pub fn label(self) -> &'static str {
        match self {
            Self::Cublas => "cuBLAS",
            Self::Cudnn => "cuDNN",
            Self::Cutlass => "a CUTLASS library",
            Self::FlashAttention => "FlashAttention",
            Self::PyTorch => "PyTorch",
            Self::Inductor => "torch.compile",
            Self::Triton => "Triton",
            Self::Xla => "XLA",
            Self::Nccl => "NCCL",
            Self::Rocm => "a ROCm library",
            Self::OtherLibrary => "a library",
            Self::UserCuda | Self::Unknown => "the program",
        }
    }

    /// Returns the id that scripts and JSON use.
    pub fn id(self) -> &'static str {
        match self {
            Self::Cublas => "cublas",
            Self::Cudnn => "cudnn",
            Self::Cutlass => "cutlass",
            Self::FlashAttention => "flash-attention",
            Self::PyTorch => "pytorch",
            Self::Inductor => "inductor",
            Self::Triton => "triton",
            Self::Xla => "xla",
            Self::Nccl => "nccl",
            Self::Rocm => "rocm",
            Self::OtherLibrary => "library",
            Self::UserCuda => "cuda",
            Self::Unknown => "unknown",
        }
    }
}

/// Returns a function's scopes from the outermost on, and then its own name. The result is never empty.
fn scopes_of(name: &str) -> Vec<&str> {
    let mut scopes = Vec::from_iter(leading_identifiers(name));
    if scopes.is_empty() {
        // The return type ends at the last space, apart from the one in `(anonymous namespace)`.
        let named = without_arguments(name);
        let start = named.rmatch_indices(' ').map(|(at, _)| at + 1).find(|at| !named[*at..].starts_with("namespace)"));
        scopes.extend(named[start.unwrap_or(0)..].split("::"));
    }
    scopes
}

/// XLA names a kernel after its instruction, as in `loop_add_fusion_2`, `wrapped_subtract` or `fusion_12`.
fn is_xla_fusion(name: &str) -> bool {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_' || c == '.');
    let is_named_fusion = stem.ends_with("_fusion") && ["loop_", "input_"].iter().any(|kind| stem.starts_with(kind));
    is_named_fusion
        || stem == "fusion"
        || ["wrapped_", "gemm_fusion_dot", "triton_gemm_dot"].iter().any(|start| stem.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::KernelOwner::{self, *};

    #[test]
    fn libraries_are_known_by_their_kernels() {
        for (name, owner) in [
            ("nvjet_sm90_tst_128x160_64x5_2x1_v_bz_NNT", Cublas),
            ("ampere_sgemm_128x64_nn", Cublas),
            ("void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_nn_align1>(Params)", Cublas),
            ("std::enable_if<!(false), void>::type internal::gemvx::kernel<int, float>(Params<int>)", Cublas),
            ("sm90_xmma_fprop_implicit_gemm_bf16bf16_execute_kernel__5x_cudnn", Cudnn),
            ("void cudnn::fusion::convert_dq_to_16bits<true>(void const*, void*)", Cudnn),
            ("_ZN17cutlass__5x_cudnn6KernelINS_4conv???", Cudnn),
            ("void cutlass::device_kernel<cutlass::gemm::kernel::GemmUniversal<int>>(Params)", Cutlass),
            ("void cutlass::device_kernel<flash::enable_sm90<flash::FlashAttnFwdSm90<int>>>(Params)", FlashAttention),
            ("void pytorch_flash::flash_fwd_kernel<Traits<64, 128>>(Params)", FlashAttention),
            ("void at::native::(anonymous namespace)::CatArrayBatchedCopy<float, 4>(float*)", PyTorch),
            ("void (anonymous namespace)::softmax_warp_forward<float, 10>(float*)", PyTorch),
            ("_ZN2at6native13reduce_kernelILi512EEEvi", PyTorch),
            ("triton_poi_fused_all_reduce_cudnn_convolution_0", Inductor),
            ("_topk_forward", Triton),
            ("loop_add_fusion_2", Xla),
            ("wrapped_subtract_3", Xla),
            ("ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<(unsigned long)4096>)", Nccl),
            ("Cijk_Alik_Bljk_BBS_BH_MT128x256x32_MI16x16x1", Rocm),
            ("void cub::CUB_200600_NS::DeviceReduceKernel<int>(int*)", OtherLibrary),
        ] {
            assert_eq!(KernelOwner::of_name(name), owner, "{name}");
        }
    }

    #[test]
    fn a_users_kernel_is_not_taken_for_a_librarys() {
        for name in [
            "sgemm_naive(int, float const*)",
            "flash_attention_kernel(float*)",
            "void scale<c10::Half>(at::GenericPackedTensorAccessor<c10::Half, 2ul>)",
            "void my::gemm<cutlass::half_t>(cute::Layout<int>)",
            "void (anonymous namespace)::fused<float>(float*)",
            "wrapped_add(float*)",
            "flash(float*)",
            "_Z4fillPf",
            "__main__::sharpen[abi:v1][abi:cw51cXTL](Array<float, 2>)",
        ] {
            assert_eq!(KernelOwner::of_name(name), UserCuda, "{name}");
        }
    }

    #[test]
    fn the_source_file_decides_for_a_plain_name() {
        for (path, owner) in [
            ("", Unknown),
            ("/src/tri.py", Triton),
            ("/src/matmul.cu", UserCuda),
            ("/tmp/torchinductor_me/ab/cabc.py", Inductor),
        ] {
            assert_eq!(KernelOwner::of_name("matmul").with_source_file(path), owner, "{path}");
        }
        assert_eq!(KernelOwner::of_name("").with_source_file(""), Unknown);
        assert_eq!(UserCuda.with_source_file("/src/numba_kernel.py"), UserCuda);
    }
}
