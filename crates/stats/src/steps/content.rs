//! What a stretch of GPU work holds, as far as the names of its kernels tell: this separates a step from a layer.

use std::ops::{AddAssign, Index};

/// What a kernel or copy does in a model. One kernel can have several roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Kernel,
    /// A matrix product or a convolution.
    Matrix,
    Attention,
    Norm,
    Backward,
    Optimizer,
    Embedding,
    Loss,
    Sampling,
    /// A copy from the host.
    Input,
    /// A copy to the host.
    Readback,
    /// A graph that was traced as a whole, so that its kernels are unknown.
    WholeGraph,
}

const ROLES: usize = Role::WholeGraph as usize + 1;

/// For each role, the words of which a kernel's name in lower case has one, and those that it must not have.
const WORDS: [(Role, &str, &str); 8] = [
    (
        Role::Matrix,
        "gemm gemv nvjet cijk_ matmul xmma cutlass conv2d conv3d convolve _conv_ miopenconv fprop dgrad wgrad winograd \
         triton_tem bmm_ _mm_ wvsplitk marlin",
        "fmha flash sdpa splitkreduce",
    ),
    (Role::Attention, "attention attn fmha flash sdpa softmax _mha mha_", "logsoftmax log_softmax reshape_and_cache"),
    (Role::Norm, "norm meanops rsqrt welford bn_fw triton_red_ triton_per_", "normal_ normops"),
    (Role::Backward, "backward bwd dgrad wgrad bprop bn_bw", ""),
    (
        Role::Optimizer,
        "adam sgd lamb_ lambstage adagrad rmsprop optimizer multi_tensor_apply addcdiv applygradient applymomentum",
        "hadamard copyfunctor native::copy<",
    ),
    (Role::Embedding, "embedding indexselect vectorized_gather", "rotary rope"),
    (Role::Loss, "nll_loss cross_entropy crossentropy mse_ _loss", ""),
    (Role::Sampling, "argmax sampling sampler multinomial top_p topp", "upsampl downsampl grid_sampler"),
];

/// The most attention kernels that one layer has, with its backward pass or its router's softmax.
const MAX_LAYER_ATTENTION: u32 = 4;
/// The most normalization kernels that one layer has. A norm that is written by hand takes several.
const MAX_LAYER_NORMS: u32 = 12;
/// A block without attention has at most this many matrix products for each norm. A small model whose only mean is its
/// loss has more.
const MAX_MATRICES_PER_NORM: u32 = 6;
/// The fewest matrix products that are taken for a whole model and not for a part of one.
const MIN_MODEL_MATRICES: u32 = 12;

/// How many ops of each role a stretch of GPU work has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct RoleCounts([u32; ROLES]);

impl RoleCounts {
    pub fn of_role(role: Role) -> Self {
        let mut content = Self::default();
        content.0[role as usize] = 1;
        content
    }

    pub fn of_kernel(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let has = |words: &str| words.split_ascii_whitespace().any(|word| name.contains(word));
        let mut content = Self::of_role(Role::Kernel);
        for (role, words, exceptions) in WORDS {
            content.0[role as usize] = u32::from(has(words) && !has(exceptions));
        }
        content
    }

    /// What at least three quarters of several stretches hold.
    pub fn common_to(all: &[Self]) -> Self {
        Self(std::array::from_fn(|role| {
            let mut counts = Vec::from_iter(all.iter().map(|content| content.0[role]));
            counts.sort_unstable();
            counts.get(counts.len() / 4).copied().unwrap_or(0)
        }))
    }

    pub fn has(&self, role: Role) -> bool {
        self[role] > 0
    }

    /// Whether there is work that a model does only before its first layer or after its last.
    pub fn has_model_ends(&self) -> bool {
        self.has(Role::Embedding) || self.has(Role::Loss) || self.has(Role::Sampling)
    }

    /// Whether `other` has a kind of work from the ends of a model that this content lacks.
    pub fn lacks_model_ends_of(&self, other: &Self) -> bool {
        [Role::Embedding, Role::Loss, Role::Sampling].into_iter().any(|role| other.has(role) && !self.has(role))
    }

    pub fn is_training(&self) -> bool {
        self.has(Role::Optimizer) && self.has(Role::Matrix)
    }

    /// Whether this could be one layer or block of a network.
    pub fn is_like_layer(&self) -> bool {
        let is_transformer = (1..=MAX_LAYER_ATTENTION).contains(&self[Role::Attention]);
        let is_block = !self.has(Role::Attention)
            && self[Role::Matrix] < MIN_MODEL_MATRICES
            && self[Role::Matrix] <= MAX_MATRICES_PER_NORM.saturating_mul(self[Role::Norm])
            && (1..=MAX_LAYER_NORMS).contains(&self[Role::Norm]);
        (is_transformer || is_block)
            && (self.has(Role::Matrix) || self.has(Role::WholeGraph))
            && ![Role::Optimizer, Role::Loss, Role::Sampling].into_iter().any(|role| self.has(role))
    }

    /// Whether this is a whole pass of a model, and not a layer or a few kernels that might be anything.
    pub fn is_model(&self) -> bool {
        let has_output = self.has(Role::Matrix) && (self.has(Role::Loss) || self.has(Role::Sampling));
        let is_large = self[Role::Matrix] >= MIN_MODEL_MATRICES || self.has(Role::WholeGraph);
        self.is_training() || has_output || (is_large && !self.is_like_layer())
    }
}

impl Index<Role> for RoleCounts {
    type Output = u32;

    fn index(&self, role: Role) -> &u32 {
        &self.0[role as usize]
    }
}

impl AddAssign<&Self> for RoleCounts {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = own.wrapping_add(other));
    }
}
