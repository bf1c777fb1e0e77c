//! Tests of the findings for a steady step, on made-up loops that are run with a fault and without it.

use serde_json::{Value, json};

use crate::training::{BF16, ELEMENTWISE, F32, GEMM, Training};

fn steady(step: impl Fn(&mut Training)) -> Value {
    Training::run(step).0.json("analyze run.json")["steady"].take()
}

fn rules(steady: &Value) -> Vec<&str> {
    steady["findings"].as_array().unwrap().iter().map(|finding| finding["rule"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_near(got: &Value, truth: f64, tolerance: f64) {
    let ratio = got.as_f64().unwrap() / truth;
    assert!((1.0 / tolerance..=tolerance).contains(&ratio), "{got} is not near {truth}");
}

#[track_caller]
fn assert_says(text: &Value, wanted: &str) {
    assert!(text.as_str().unwrap().contains(wanted), "{text} lacks {wanted}");
}

/// Checks that the rule comes first with about the true gain, and not for the repaired step. It returns the finding.
#[track_caller]
fn first_finding(rule: &str, step: impl Fn(&mut Training, bool)) -> Value {
    let [(slow, slow_time), (fixed, fixed_time)] =
        [false, true].map(|is_fixed| Training::run(|own| step(own, is_fixed)));
    let [mut slow, fixed] = [slow, fixed].map(|folder| folder.json("analyze run.json")["steady"].take());
    assert_eq!(rules(&slow).first(), Some(&rule), "{slow}");
    assert!(!rules(&fixed).contains(&rule), "{fixed}");
    assert_near(&slow["findings"][0]["speedup"], slow_time / fixed_time, 1.15);
    assert_near(&slow["estimate"]["untraced_ns"], 1e3 * slow_time, 1.1);
    slow["findings"][0].take()
}

#[test]
fn a_healthy_step_gets_no_finding_and_its_simulation_gives_back_its_time() {
    let (folder, time) = Training::run(|own| {
        own.compute("gelu", json!([[8192, 8192]]), BF16, ELEMENTWISE, 65.0);
        own.product();
    });
    let steady = &folder.json("analyze run.json")["steady"];
    assert_eq!((&steady["bound"], rules(steady)), (&json!("gpu"), vec![]));
    assert_near(&steady["estimate"]["untraced_ns"], 1e3 * time, 1.002);
    // The product's FLOPs take 1,111 µs at 989 TFLOP/s, and the activation's bytes 56 µs at 4.8 TB/s.
    assert_near(&steady["estimate"]["floor_ns"], 1_167e3, 1.005);
}

#[test]
fn an_odd_vocabulary_is_named_with_its_module_and_its_padding() {
    let finding = first_finding("misaligned-gemm", |own, is_fixed| {
        own.product();
        let slow_kernel = "void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1>(Params)";
        let (words, kernel, time) = if is_fixed { (32_064, GEMM, 700.0) } else { (32_001, slow_kernel, 4_000.0) };
        own.python("nn.Module: Head_0", |own| {
            own.python("train.py(20): forward", |own| {
                own.compute("mm", json!([[8192, 1024], [1024, words]]), BF16, kernel, time)
            });
        });
    });
    assert_says(&finding["fix"], "pad 32001 to 32064");
    assert_says(&finding["module"], "Head");
    let source = &finding["source"];
    assert_eq!(json!([finding["operator"], source["line"], source["function"]]), json!(["aten::mm", 20, "forward"]));
}

#[test]
fn fp32_products_are_told_by_their_type_even_under_an_unknown_name() {
    let finding = first_finding("no-tensor-cores", |own, is_fixed| {
        own.compute("gelu", json!([[4096, 4096]]), F32, ELEMENTWISE, 35.0);
        let (kernel, time) = if is_fixed { ("new_kernel_tf32", 460.0) } else { ("new_kernel", 2_700.0) };
        own.compute("mm", json!([[4096, 4096], [4096, 4096]]), F32, kernel, time);
    });
    assert_says(&finding["fix"], "set_float32_matmul_precision");
}

fn attention_by_hand(own: &mut Training) {
    own.compute("bmm", json!([[64, 2048, 128], [64, 128, 2048]]), BF16, GEMM, 200.0);
    own.compute("div", json!([[4, 16, 2048, 2048]]), BF16, ELEMENTWISE, 260.0);
    own.compute("_softmax", json!([[4, 16, 2048, 2048]]), BF16, "softmax_warp_forward", 560.0);
    own.compute("bmm", json!([[64, 2048, 2048], [64, 2048, 128]]), BF16, GEMM, 170.0);
}

fn fused_attention(own: &mut Training) {
    let shape = [4, 16, 2048, 128];
    own.compute(
        "_cudnn_attention_forward",
        json!([shape, shape, shape]),
        BF16,
        "cudnn_generated_sdpa_sm90_flash_fprop",
        290.0,
    );
}

#[test]
fn attention_by_hand_is_told_to_fuse_and_the_math_backend_is_not_told_what_it_does_already() {
    let finding = first_finding("unfused-attention", |own, is_fixed| {
        own.product();
        if is_fixed { fused_attention(own) } else { attention_by_hand(own) }
    });
    assert_says(&finding["fix"], "scaled_dot_product_attention");
    first_finding("attention-backend", |own, is_fixed| {
        own.product();
        match is_fixed {
            true => fused_attention(own),
            false => own.operator("_scaled_dot_product_attention_math", json!([]), BF16, attention_by_hand),
        }
    });
}

#[test]
fn flash_attention_2_on_hopper_is_told_of_cudnn() {
    let finding = first_finding("attention-backend", |own, is_fixed| {
        own.product();
        let shape = [4, 16, 2048, 128];
        let flash = "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<128>>(Flash_fwd_params)";
        match is_fixed {
            true => fused_attention(own),
            false => own.compute("_flash_attention_forward", json!([shape, shape, shape]), BF16, flash, 500.0),
        }
    });
    assert_says(&finding["fix"], "CUDNN_ATTENTION");
}

#[test]
fn a_chain_of_long_kernels_is_told_to_fuse_unless_it_is_compiled() {
    let shape = [16, 1024, 4096];
    let finding = first_finding("fusion", |own, is_fixed| {
        own.product();
        let operators = if is_fixed { &["gelu"][..] } else { &["mul", "mul", "add", "tanh", "add", "mul"] };
        operators.iter().for_each(|name| own.compute(name, json!([shape]), BF16, ELEMENTWISE, 70.0));
    });
    assert_says(&finding["fix"], "F.gelu");
    let compiled = steady(|own| {
        own.product();
        (0..6)
            .for_each(|at| own.launch("cuLaunchKernel", "kernel", &format!("triton_poi_fused_add_mul_{at}"), 70.0, 0));
    });
    assert_eq!(rules(&compiled), [""; 0]);
}

#[test]
fn an_optimizer_that_goes_parameter_by_parameter_is_told_to_fuse() {
    let finding = first_finding("unfused-optimizer", |own, is_fixed| {
        own.product();
        own.range("Optimizer.step#AdamW.step", |own| {
            if is_fixed {
                return own.compute(
                    "_fused_adamw_",
                    json!([]),
                    F32,
                    "void at::native::multi_tensor_apply_kernel<FusedAdamMathFunctor>()",
                    500.0,
                );
            }
            for (operator, functor) in
                [("lerp_", "lerp_scalar_kernel"), ("sqrt", "sqrt"), ("addcdiv_", "addcdiv_cuda_kernel")].repeat(8)
            {
                own.compute(operator, json!([[4096, 4096]]), F32, &ELEMENTWISE.replace("Functor", functor), 40.0);
            }
        });
    });
    assert_says(&finding["fix"], "fused=True");
}

#[test]
fn hidden_syncs_are_named_by_what_the_user_wrote() {
    for (operators, words) in [(["is_nonzero", "item"], "`if tensor`"), (["index", "nonzero"], "boolean mask")] {
        let finding = first_finding("needless-syncs", |own, is_fixed| {
            own.product();
            own.python("train.py(40): check", |own| {
                if !is_fixed {
                    own.operator(operators[0], json!([]), F32, |own| {
                        own.operator(operators[1], json!([]), F32, Training::read)
                    });
                }
            });
            // Short calls like these are no host work, and take as long as the product.
            for _ in 0..6 {
                own.work(200.0);
                own.compute("relu", json!([[64]]), F32, "relu", 2.0);
                own.compute("mm", json!([[64, 64], [64, 64]]), BF16, GEMM, 3.0);
            }
        });
        assert_says(&finding["message"], words);
        assert_eq!(finding["source"]["function"], "check");
    }
}

#[test]
fn a_sync_in_each_layer_comes_before_the_graph_that_it_would_break() {
    let layers = |has_syncs: bool| {
        let step = |own: &mut Training| {
            own.compute("embedding", json!([]), F32, "gather", 2.0);
            for _ in 0..8 {
                let kernels = (0..12).map(|at| format!("{GEMM}_{at}"));
                kernels.for_each(|kernel| own.compute("mm", json!([[64, 64], [64, 64]]), BF16, &kernel, 2.0));
                if has_syncs {
                    own.operator("item", json!([]), F32, Training::read);
                }
            }
        };
        steady(|own| own.range(&format!("ProfilerStep#{}", own.step), step))
    };
    let with_syncs = layers(true);
    assert_eq!(rules(&with_syncs), ["needless-syncs", "cuda-graphs"], "{with_syncs}");
    assert_eq!(with_syncs["findings"][1]["needs"], "needless-syncs");
    assert_eq!(rules(&layers(false)), ["cuda-graphs"]);
}

#[test]
fn a_data_loader_is_named_with_its_settings_and_the_users_function() {
    for (iterator, advice) in [("_SingleProcess", "num_workers=0"), ("_MultiProcessing", "cannot keep up")] {
        let finding = first_finding("host-work", |own, is_fixed| {
            own.range(&format!("enumerate(DataLoader)#{iterator}DataLoaderIter.__next__"), |own| {
                own.python("train.py(12): collate", |own| own.work(if is_fixed { 50.0 } else { 5_000.0 }));
            });
            own.compute("gelu", json!([[8192, 8192]]), BF16, ELEMENTWISE, 65.0);
            own.product();
        });
        assert_says(&finding["fix"], advice);
        assert_eq!(finding["source"]["function"], "collate");
    }
}

#[test]
fn a_fix_that_the_host_hides_is_listed_after_the_hosts() {
    let steady = steady(|own| {
        own.python("train.py(12): collate", |own| own.work(9_000.0));
        own.compute("gelu", json!([[4096, 4096]]), F32, ELEMENTWISE, 35.0);
        own.compute("mm", json!([[4096, 4096], [4096, 4096]]), F32, "new_kernel", 2_700.0);
    });
    assert_eq!(rules(&steady), ["host-work", "no-tensor-cores"]);
    assert_eq!(steady["findings"][1]["speedup"], 1.0);
    assert_near(&steady["estimate"]["after_fixes_ns"], 500e3, 1.1);
}

#[test]
fn only_a_cache_that_grows_is_told_to_be_static() {
    let decode = |tokens_in_step: usize| {
        steady(move |own| {
            own.product();
            let cache = [8, 32, 4096 + tokens_in_step * own.step, 128];
            own.compute(
                "cat",
                json!([[cache, [8, 32, 1, 128]]]),
                "TensorList",
                "void at::native::CatArrayBatchedCopy<int>()",
                300.0,
            );
        })
    };
    assert_eq!((rules(&decode(1)), rules(&decode(0))), (vec!["growing-cache"], vec![]));
}

#[test]
fn operations_outside_jit_come_before_any_advice_on_graphs() {
    let finding = first_finding("outside-jit", |own, is_fixed| {
        let program = |own: &mut Training, name: &str, kernels: usize, time: f64| {
            own.work(80.0);
            own.range(&format!("XlaModule:#hlo_module=jit_{name},program_id=1#"), |own| {
                (0..kernels)
                    .for_each(|at| own.launch("cuLaunchKernel", "kernel", &format!("{name}_fusion_{at}"), time, 0));
            });
        };
        program(own, "loss", 20, 60.0);
        match is_fixed {
            true => program(own, "update", 10, 5.0),
            false => ["multiply", "add", "sqrt"].repeat(20).into_iter().for_each(|name| program(own, name, 1, 2.0)),
        }
    });
    assert_says(&finding["message"], "60 operations");
}

#[test]
fn compilations_among_the_steps_are_spread_over_them() {
    let compiled_in = |steps: &'static [usize]| {
        steady(move |own| {
            if steps.contains(&own.step) {
                own.range("_compile.compile_inner (dynamo_timed)", |own| own.work(30_000.0));
            }
            own.compute("gelu", json!([[8192, 8192]]), BF16, ELEMENTWISE, 65.0);
            own.product();
            own.read();
        })
    };
    assert_eq!(rules(&compiled_in(&[0, 1])), [""; 0]);
    // The 11 steps after the first take 1.5 ms each, and three of them 30 ms more.
    let finding = &compiled_in(&[0, 4, 6, 9])["findings"][0];
    assert_eq!(finding["rule"], "recompilation");
    assert_near(&finding["speedup"], (11.0 * 1.5 + 90.0) / (11.0 * 1.5), 1.1);
}

#[test]
fn what_if_gives_the_time_that_the_changed_loop_takes() {
    let run = |speedup: f64, host_work: f64| {
        Training::run(move |own| {
            own.work(host_work);
            own.python("nn.Module: Mlp_0", |own| {
                own.compute("gelu", json!([[8192, 8192]]), BF16, ELEMENTWISE, 900.0 / speedup)
            });
            own.product();
            own.read();
        })
    };
    let (folder, _) = run(1.0, 700.0);
    let answers = |questions: &str| folder.json(&format!("analyze run.json {questions}"))["what_if"].take();
    for question in ["kernel:Elementwise=3", "operator:aten::gelu=3x", "operator:gelu=3", "module:Mlp=3"] {
        assert_near(&answers(&format!("--what-if {question}"))[0]["time_after_ns"], 1e3 * run(3.0, 700.0).1, 1.01);
    }
    let both = answers("--what-if no-host-gaps --what-if operator:gelu=3");
    assert_near(&both[0]["time_after_ns"], 2_305e3, 1.01);
    assert_near(&both[2]["time_after_ns"], 1_705e3, 1.01);
    assert!(folder.fail("analyze run.json --what-if kernel:absent=2").contains("kernel:absent=2"));
    for (question, message) in [("kernel:x=1,5", "is not a speed-up"), ("faster", "no-host-gaps")] {
        let refusal = folder.command(&format!("analyze run.json --what-if {question}")).output().unwrap();
        assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains(message));
    }
}
