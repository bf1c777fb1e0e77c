//! Tells the ranges with which a program marks its own structure from those of operators and libraries.

use super::ranges::RangeLabel;

/// The NVTX domains of libraries, in lower case.
const LIBRARY_DOMAINS: &str = "cccl cub thrust nccl rccl nvshmem tsl xla cublas cublaslt cudnn cufft cusolver cusparse \
    cutensor cufile mpi ucx hpcx tensorrt libcudf librmm rmm libkvikio raft dali nvjpeg nvcomp";

/// How the ranges of PyTorch, of its compiler and of other libraries begin.
const LIBRARY_PREFIXES: &str = "aten::|prim::|prims::|autograd::|torch::|c10d::|_c10d_functional::|cub::|thrust::|\
    nccl:|gloo:|FSDP::|Optimizer.step#|Optimizer.zero_grad#|enumerate(DataLoader)#|enumerate(DataPipe)#|\
    DistributedDataParallel.|FullyShardedDataParallel.|DataParallel.forward|torch.distributed.|record_param_comms|\
    Torch-Compiled Region|TorchDynamo Cache Lookup|Pregraph bytecode|AOTDispatcher |CompiledFunction|\
    ## Call CompiledFxGraph|CachingAutotuner.|triton_poi_|triton_red_|triton_per_|triton_tem_|triton_for_|\
    <forward op>|<backward op>|nn.Module: |XlaModule|XlaPass|XlaCompile|XlaAutotuner|Thunk:|TSL:|PjitFunction(|PjRt|PJRT_";

/// The prefixes of libraries' functions, which go on with a capital letter.
const LIBRARY_FUNCTIONS: [&str; 9] =
    ["nccl", "cublas", "cublasLt", "cudnn", "cufft", "cusolver", "cusparse", "MPI_", "rccl"];

/// What PyTorch adds to the names of operators under `emit_nvtx`, and to those of its compiler's passes.
const LIBRARY_INFIXES: [&str; 5] = [", op_id = ", ", seq = ", ", sizes = ", "(dynamo_timed)", ":XLA GPU module"];

/// For each label, whether the program itself gave it.
pub(super) fn find_annotations(labels: &[RangeLabel]) -> Vec<bool> {
    let is_pytorch = labels.iter().filter_map(RangeLabel::text).any(|text| text.starts_with("aten::"));
    let prefixes = Vec::from_iter(LIBRARY_PREFIXES.split('|'));
    let is_annotation = |label: &RangeLabel| {
        let (domain, text) = (label.domain(), label.text().unwrap_or_default());
        let is_function =
            |prefix: &&str| text.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase));
        let is_foreign = (!domain.is_empty()
            && LIBRARY_DOMAINS.split(' ').any(|name| name.eq_ignore_ascii_case(domain)))
            || prefixes.iter().any(|prefix| text.starts_with(prefix))
            || LIBRARY_INFIXES.iter().any(|infix| text.contains(infix))
            || LIBRARY_FUNCTIONS.iter().any(is_function)
            || label.is_of_framework
            || is_autograd_node(text)
            || (is_pytorch && is_pytorch_operator(text));
        text.starts_with("ProfilerStep") || !is_foreign
    };
    labels.iter().map(is_annotation).collect()
}

/// Whether a name is like `MmBackward0`.
fn is_autograd_node(text: &str) -> bool {
    let node = text.strip_suffix(|c: char| c.is_ascii_digit()).and_then(|text| text.strip_suffix("Backward"));
    node.is_some_and(|node| !node.is_empty() && node.chars().all(|c| c.is_ascii_alphanumeric()))
}

/// Whether a name in a trace of PyTorch is that of a custom operator, such as `vllm::rms_norm`, or of an autograd function.
fn is_pytorch_operator(text: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
    let is_custom = text.split_once("::").is_some_and(|(space, name)| is_word(space) && is_word(name));
    is_custom || text.strip_suffix("Backward").is_some_and(is_word) || ["detach", "detach_"].contains(&text)
}
