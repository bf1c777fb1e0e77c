//! Reads what an inference server's ranges say about the batch of each step.

/// Whether a step of an inference server works on prompts, on generated tokens, or on both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ServingKind {
    Prefill,
    Decode,
    Mixed,
}

impl ServingKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::Prefill => "prefill",
            Self::Decode => "decode",
            Self::Mixed => "mixed",
        }
    }
}

/// The batch of one step of vLLM, SGLang or TensorRT-LLM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServingBatch {
    pub kind: ServingKind,
    /// Each count is `None` where the range does not state it.
    pub requests: Option<u64>,
    pub prefill_tokens: Option<u64>,
    pub decode_tokens: Option<u64>,
}

/// The first number in a text.
fn number(text: &str) -> Option<u64> {
    text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

impl ServingBatch {
    /// Reads the name of a range, if it is that of a server's step.
    pub fn parse(name: &str) -> Option<Self> {
        Self::of_vllm(name).or_else(|| Self::of_sglang(name)).or_else(|| Self::of_tensorrt(name))
    }

    fn of_requests(prefill: u64, prefill_tokens: Option<u64>, decode: u64, decode_tokens: Option<u64>) -> Option<Self> {
        let kind = match (prefill, decode) {
            (0, 0) => return None,
            (_, 0) => ServingKind::Prefill,
            (0, _) => ServingKind::Decode,
            _ => ServingKind::Mixed,
        };
        let prefill_tokens = prefill_tokens.or((prefill == 0).then_some(0));
        Some(Self { kind, requests: Some(prefill.saturating_add(decode)), prefill_tokens, decode_tokens })
    }

    /// Reads `execute_context_2(6144)_generation_3(3)`, `execute_32_context_0(sq0sk0)_generation_32(sq32sk55086)` and the
    /// older `execute_new_1_cached_7`.
    fn of_vllm(name: &str) -> Option<Self> {
        let name = name.strip_prefix("execute_")?;
        if let Some((new, cached)) = name.strip_prefix("new_").and_then(|rest| rest.split_once("_cached_")) {
            return Self::of_requests(number(new)?, None, number(cached)?, number(cached));
        }
        let (context, generation) = name.split_once("context_")?.1.split_once("_generation_")?;
        let tokens = |part: &str| number(part.split_once('(')?.1);
        Self::of_requests(number(context)?, tokens(context), number(generation)?, tokens(generation))
    }

    /// Reads `step[EXTEND bs=15 toks=15360]`, `step[DECODE bs=64]` and `step[MIXED bs=2 c_sq=5 g_sq=1]`.
    fn of_sglang(name: &str) -> Option<Self> {
        let (mode, fields) = name.strip_prefix("step[")?.split_once(' ')?;
        let field = |key: &str| fields.split(' ').find_map(|field| number(field.strip_prefix(key)?));
        let requests = Some(field("bs=")?);
        let (kind, prefill_tokens, decode_tokens) = match mode {
            "EXTEND" | "PREFILL" | "SPLIT_PREFILL" => {
                (ServingKind::Prefill, field("toks=").or(field("c_sq=")), Some(0))
            }
            "DECODE" => (ServingKind::Decode, Some(0), field("g_sq=").or(requests)),
            "TARGET_VERIFY" | "VERIFY" => (ServingKind::Decode, Some(0), field("g_sq=").or(field("toks="))),
            "MIXED" => (ServingKind::Mixed, field("c_sq="), field("g_sq=")),
            _ => return None,
        };
        Some(Self { kind, requests, prefill_tokens, decode_tokens })
    }

    /// Reads `[Executor] _forward_step 65: 1 ctx reqs, 512 ctx tokens, 32 gen reqs`, whose tokens are optional.
    fn of_tensorrt(name: &str) -> Option<Self> {
        let fields = name.strip_prefix("[Executor] _forward_step")?.split_once(':')?.1;
        let field = |key: &str| fields.split(',').find_map(|field| number(field.strip_suffix(key)?));
        Self::of_requests(field("ctx reqs")?, field("ctx tokens"), field("gen reqs")?, field("gen reqs"))
    }
}
