//! The expected FLOPs and bytes are worked out from the operators' definitions.

use gpuscope_roofline::{Dtype, OperatorClass, Signature, cost};

use crate::signature;

fn assert_costs(cases: &[(&str, &str, i64, i64)]) {
    for (name, inputs, flops, bytes) in cases {
        let cost = cost(&signature(&format!("aten::{name}"), inputs)).unwrap_or_else(|| panic!("{name} {inputs}"));
        assert_eq!((cost.flops, cost.bytes), (*flops as f64, *bytes as f64), "{name} {inputs}");
    }
}

#[test]
fn products_of_matrices() {
    assert_costs(&[
        ("mm", "bf16:3x5 bf16:5x7", 2 * 105, 2 * (15 + 35 + 21)),
        ("addmm", "fp32:7 fp32:3x5 fp32:5x7 =1 =1", 2 * 105 + 21, 4 * (7 + 15 + 35 + 21)),
        ("baddbmm", "fp16:2x3x7 fp16:2x3x5 fp16:2x5x7 =0 =1", 4 * 105, 4 * (15 + 35 + 21)),
        ("linear", "bf16:2x3x5 bf16:7x5 _", 4 * 105, 2 * (30 + 35 + 42)),
        ("_int_mm", "int8:3x5 int8:5x7", 2 * 105, 15 + 35 + 4 * 21),
        ("_scaled_mm", "fp8:3x5 fp8:5x7 fp32:3x1 fp32:1x7 _ _ =15", 2 * 105, 15 + 35 + 4 * 10 + 2 * 21),
        ("_grouped_mm", "bf16:3x5 bf16:4x5x7 int32:4", 2 * 105, 2 * (15 + 4 * 35 + 21)),
        ("_grouped_mm", "bf16:3x5 bf16:5x7 int32:4", 2 * 105, 2 * (15 + 35 + 4 * 21)),
    ]);
    assert_eq!(cost(&signature("dot_general", "bf16:2x3x5 bf16:2x5x7")).unwrap().flops, 4.0 * 105.0);
    let class = cost(&signature("aten::linear", "bf16:2x3x5 bf16:7x5")).unwrap().class;
    assert_eq!(class, OperatorClass::MatrixProduct { batch: 1, m: 6, n: 7, k: 5 });
}

#[test]
fn convolutions() {
    // The first layer of ResNet has 118,013,952 multiplications for an image.
    let stem = 2 * (3 * 224 * 224 + 64 * 147 + 64 * 112 * 112);
    assert_costs(&[
        ("cudnn_convolution", "bf16:1x3x224x224 bf16:64x3x7x7 =[3,3] =[2,2] =[1,1] =1", 2 * 118_013_952, stem),
        (
            "_conv_depthwise2d",
            "fp32:1x8x6x6 fp32:8x1x3x3 =[3,3] _ =[1] =[0] =[1]",
            2 * 8 * 16 * 9,
            4 * (288 + 72 + 128),
        ),
        (
            "convolution",
            "fp32:1x4x5x5 fp32:4x3x2x2 _ =[2,2] =[0,0] =[1,1] =True =[0,0] =2",
            2 * 100 * 12,
            4 * (100 + 48 + 6 * 100),
        ),
        (
            "convolution_backward",
            "bf16:1x64x112x112 bf16:1x3x224x224 bf16:64x3x7x7 _ _ _ _ =False _ =1 =[False,True,False]",
            2 * 118_013_952,
            stem,
        ),
    ]);
}

#[test]
fn attention() {
    let flash = "_scaled_dot_product_flash_attention";
    assert_costs(&[
        (flash, "bf16:1x8x4x16 bf16:1x8x4x16 bf16:1x8x4x16 =0. =False", 8 * 16 * 64, 2 * 4 * 512),
        // Of 16 pairs, a causal mask leaves 10. Two heads of keys serve the eight of queries.
        (flash, "bf16:1x8x4x16 bf16:1x2x4x16 bf16:1x2x4x16 =0. =True", 8 * 10 * 64, 2 * (1024 + 256)),
        // Two queries at the end of five keys see four and five.
        ("_flash_attention_forward", "bf16:1x2x8x16 bf16:1x5x8x16 bf16:1x5x8x16 _ _ _ _ _ =True", 8 * 9 * 64, 3584),
        // With a window of one earlier key, they see two each.
        (
            "_flash_attention_forward",
            "bf16:1x2x8x16 bf16:1x5x8x16 bf16:1x5x8x16 _ _ _ _ _ =True _ _ =1",
            8 * 4 * 64,
            3584,
        ),
    ]);
    let inputs = "bf16:1x8x4x16 ".repeat(5) + "_ _ _ _ _ _ _ _ _ =False";
    let backward = cost(&signature("aten::_cudnn_attention_backward", &inputs)).unwrap();
    assert_eq!((backward.flops, backward.model_flops), (2.5 * 8192.0, 2.0 * 8192.0));
}

#[test]
fn operators_that_memory_bounds() {
    assert_costs(&[
        ("add", "bf16:4x8 fp32:8 =1", 32, 64 + 32 + 128),
        ("mul_", "bf16:4x8 fp64:", 32, 128),
        ("gt", "fp32:4x1 fp32:8", 32, 16 + 32 + 32),
        ("where", "bool:4x8 fp16:4x8 fp16:", 32, 32 + 64 + 64),
        ("sigmoid", "fp32:8 fp32:8", 8, 64),
        ("fill_", "int64:8 =0", 0, 64),
        ("copy_", "fp32:4x8 bf16:4x8 =False", 0, 192),
        ("cat", "bf16:4x8,2x8 =0", 0, 192),
        ("sum", "fp32:4x8 =[-1] =False", 32, 128 + 16),
        ("_softmax", "fp16:4x8 =-1 =True", 160, 64 + 128),
        ("native_layer_norm", "bf16:4x8 =[8] bf16:8 bf16:8", 160, 128 + 32),
        ("index_select", "bf16:1000x8 =0 int64:3", 0, 2 * 48 + 24),
        ("_fused_adamw_", &("fp32:4,6 ".repeat(4) + "_ fp32:,"), 120, 7 * 40 + 2 * 8),
        ("_foreach_addcdiv_", &"fp32:4,6 ".repeat(3), 10, 4 * 40),
    ]);
}

#[test]
fn an_expanded_tensor_is_read_once_and_a_fused_kernel_reads_what_it_loops_over() {
    let lists = ["[[4,8],[4,8]]", r#"["float","float"]"#, "[[8,1],[0,1]]"];
    let add = Signature::parse("aten::add", [Some(lists[0]), Some(lists[1]), Some(lists[2]), None]);
    assert_eq!(cost(&add).unwrap().bytes, 128.0 + 32.0 + 128.0);
    let fused = signature("triton_poi_fused_embedding_0", "int64:3 bf16:1000x8 bf16:3x8 =24");
    assert_eq!(cost(&fused).unwrap().bytes, 24.0 + 48.0 + 48.0);
}

#[test]
fn what_the_inputs_do_not_tell_has_no_cost() {
    for (name, inputs) in [
        ("aten::mm", ""),
        ("aten::mm", "?:3x5 ?:5x7"),
        ("aten::mm", "bf16:3x5 bf16:6x7"),
        ("mylib::mm", "bf16:3x5 bf16:5x7"),
        ("aten::_fused_adamw_", "_ _ _ _"),
        ("aten::cudnn_convolution", "bf16:1x3x8x8 bf16:4x3x3x3 =[0] =[0] =[1]"),
        ("aten::scaled_dot_product_attention", "bf16:1x8x4x16 bf16:1x8x4x16 bf16:1x8x4x16"),
        ("aten::_flash_attention_forward", "bf16:9x8x16 bf16:9x8x16 bf16:9x8x16 int32:3 int32:3 _ _ _ =True"),
    ] {
        assert_eq!(cost(&signature(name, inputs)), None, "{name} {inputs}");
    }
}

#[test]
fn a_kernel_names_its_dtype() {
    for (kernel, dtype) in [
        ("nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT", Some(Dtype::Bf16)),
        ("sm80_xmma_gemm_f32f32_f32f32_f32_nt_n_tilesize128x128x8", Some(Dtype::F32)),
        ("ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_tn", Some(Dtype::F16)),
        ("CatArrayBatchedCopy<at::native::OpaqueType<4u>, unsigned int>", Some(Dtype::F32)),
        ("my_kernel", None),
    ] {
        assert_eq!(Dtype::in_kernel_name(kernel), dtype, "{kernel}");
    }
}
