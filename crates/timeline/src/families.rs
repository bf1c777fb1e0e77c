//! Sorts kernels into families, such as GEMM or attention, by their names. `families.toml` has the built-in ones.

use std::path::Path;

use gpuscope_cubin::is_collective;
use gpuscope_findings::{FileError, read_text};
use gpuscope_stats::readable::without_parameters;
use serde::Deserialize;

const BUILT_IN: &str = include_str!("../families.toml");

/// A property of a family's kernels that the analysis takes into account.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum FamilyRole {
    /// The kernels move data between GPUs, and do not count as compute.
    Communication,
    /// A compiler could fuse the kernels with their neighbours.
    Fusible,
}

/// One `[[family]]` entry. A kernel belongs to it if its name contains one of the words.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct FamilyDefinition {
    name: String,
    role: Option<FamilyRole>,
    words: Vec<String>,
}

/// The user's and the built-in definitions of kernel families.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Families {
    off_tensor_cores: Vec<String>,
    family: Vec<FamilyDefinition>,
    /// How many of the entries are the user's.
    #[serde(skip)]
    user_entries: usize,
}

/// The family that a kernel belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family<'f> {
    pub name: &'f str,
    pub role: Option<FamilyRole>,
    pub is_off_tensor_cores: bool,
}

impl Family<'_> {
    pub const OTHER: Self = Self { name: "other", role: None, is_off_tensor_cores: false };
}

impl Families {
    /// Loads the built-in definitions, and puts those in the user's file before them.
    pub fn load(users: Option<&Path>) -> Result<Self, FileError> {
        let mut all = users.map(|path| Self::parse(path, &read_text(path)?)).transpose()?.unwrap_or_default();
        let built_in = Self::parse(Path::new("families.toml"), BUILT_IN)?;
        all.user_entries = all.family.len();
        all.family.extend(built_in.family);
        all.off_tensor_cores.extend(built_in.off_tensor_cores);
        let words = all.family.iter_mut().flat_map(|entry| &mut entry.words).chain(&mut all.off_tensor_cores);
        words.for_each(|word| *word = word.to_lowercase());
        Ok(all)
    }

    fn parse(path: &Path, text: &str) -> Result<Self, FileError> {
        toml::from_str(text).map_err(|error: toml::de::Error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start.min(text.len()))];
            let line = before.split(|byte| *byte == b'\n').count();
            FileError::Invalid { path: path.to_owned(), line, message: error.message().to_owned() }
        })
    }

    /// Returns the family of the kernel with this demangled name.
    pub fn of(&self, kernel: &str) -> Family<'_> {
        let original = without_parameters(kernel);
        let name = original.to_lowercase();
        // FBGEMM's name is in all its kernels, of which few are products.
        let without_library = original.replace("fbgemm", "");
        let (spelled, lower) = (without_library.as_bytes(), without_library.to_ascii_lowercase());
        let begins_word = |at: usize| {
            let before = spelled[..at].last();
            before.is_none_or(|before| {
                !before.is_ascii_alphabetic() || before.is_ascii_lowercase() && spelled[at].is_ascii_uppercase()
            })
        };
        let has_word = |word: &String| match word.strip_prefix(r"\b").filter(|word| !word.is_empty()) {
            Some(word) => lower.match_indices(word).any(|(at, _)| begins_word(at)),
            None if word == "gemm" => lower.contains("gemm"),
            None => name.contains(word.as_str()),
        };
        let has = |words: &[String]| words.iter().any(has_word);
        // A product in double precision can be on the tensor cores and still be called dgemm.
        let is_off_tensor_cores = has(&self.off_tensor_cores) && !name.contains("tensorop");
        let position = self.family.iter().position(|entry| has(&entry.words));
        if position.is_none_or(|position| position >= self.user_entries) && is_collective(&name) {
            return Family { name: "collectives", role: Some(FamilyRole::Communication), is_off_tensor_cores };
        }
        let entry = position.map(|position| &self.family[position]);
        entry.map_or(Family::OTHER, |entry| Family { name: &entry.name, role: entry.role, is_off_tensor_cores })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_of_each_library_find_their_family() {
        let families = Families::load(None).unwrap();
        for (kernel, family) in [
            ("nvjet_sm90_hsh_128x8_64x12_4x1_v_bz_splitK_TNT", "GEMM"),
            ("void cublasLt::splitKreduce_kernel<(int)32, (int)16, int, float>(const T4 *)", "GEMM"),
            ("void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_64x64_32x6_nn_align4>(T1::Params)", "GEMM"),
            ("gemm_fusion_dot_3", "GEMM"),
            ("cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16_knob_7", "attention"),
            ("void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<128>>(Flash_fwd_params)", "attention"),
            ("sm90_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwckrsc_nhwc", "convolution"),
            ("fused_moe_kernel", "MoE"),
            ("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "collectives"),
            ("userbuffers_fp16_sum_inplace_gpu_rr_ag", "collectives"),
            ("void at::native::vectorized_layer_norm_kernel<float, float>(int, float)", "norm"),
            ("triton_per_fused_native_layer_norm_2", "norm"),
            ("triton_poi_fused_convolution_relu_0", "elementwise"),
            ("void vllm::rotary_embedding_kernel<c10::Half, true>(const long *)", "elementwise"),
            (
                "void at::native::distribution_elementwise_grid_stride_kernel<float, normal_and_transform>(long)",
                "random",
            ),
            (
                "void at::native::unrolled_elementwise_kernel<at::native::direct_copy_kernel_cuda>(int)",
                "concat and copy",
            ),
            ("void at::native::reduce_kernel<512, 1, ReduceOp<float, MeanOps<float>>>(T3)", "reduction"),
            ("input_reduce_fusion_4", "reduction"),
            ("loop_add_fusion", "elementwise"),
            ("AddV2_GPU_DT_FLOAT_DT_FLOAT_kernel", "elementwise"),
            ("Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT256x192x64_MI16x16x1", "GEMM"),
            ("bmm_Bfloat16_E2m1E2m1_Fp32_t128x8x256u2_s6_et128x8_m128x8x64_sm100a", "GEMM"),
            ("igemm_wrw_gtcx3_nhwc_bf16_bx0_ex1_bt256x64x8", "convolution"),
            ("void ck::tensor_operation::device::kernel_grouped_conv_fwd_xdl<ck::GridwiseGemm>(int)", "convolution"),
            ("MIOpenBatchNormFwdTrainSpatial", "norm"),
            ("aiter::pa_bf16_noquant_gqa8_1tg_4w", "attention"),
            ("aiter::fmoe_bf16_blockscaleFp8_g1u1_vs_silu", "MoE"),
            ("void vllm::reshape_and_cache_flash_kernel<float>(int)", "concat and copy"),
            ("void fbgemm_gpu::permute_2D_data_kernel<long>(int)", "concat and copy"),
            ("fast_hadamard_prefill_kernel", "other"),
            ("render(vec3 *, curandStateXORWOW *)", "other"),
        ] {
            assert_eq!(families.of(kernel).name, family, "{kernel}");
        }
        for (kernel, is_off) in [
            ("ampere_sgemm_128x64_nn", true),
            ("myDgemmKernel", true),
            ("ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_tn", false),
            ("void cutlass::device_kernel<GroupedGemmKernel<cutlass::bfloat16_t>>(Params)", false),
            ("kernel_cutlass_BlockScaledGemmKernel_StreamsGemm", false),
        ] {
            let family = families.of(kernel);
            assert_eq!((family.name, family.is_off_tensor_cores), ("GEMM", is_off), "{kernel}");
        }
    }
}
