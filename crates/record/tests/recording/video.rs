//! NVDEC and NVENC, against a stand-in that has the types of their headers.

use gpuscope_model::tables::video_call;
use gpuscope_testing::Sandbox;

use crate::graphics::{WORKLOADS, assert_whole, record_unchanged, with_program};

fn with_stand_in() -> Option<Sandbox> {
    let sandbox = with_program("video_stand_in", "-shared -fPIC -Wl,-soname,libnvidia-encode.so.1,--hash-style=sysv")?;
    for name in ["libcuda.so.1", "libnvcuvid.so.1", "libnvidia-encode.so.1"] {
        std::os::unix::fs::symlink("video_stand_in", sandbox.path(name)).unwrap();
    }
    Some(sandbox)
}

fn libraries(sandbox: &Sandbox) -> Vec<String> {
    let mut all =
        Vec::from_iter(sandbox.stats("nvvideo_api_sum", "report.gsrep").iter().map(|row| row["Event Type"].clone()));
    all.dedup();
    all
}

#[test]
fn a_decoder_has_its_known_calls_also_inside_the_parser() {
    let Some(sandbox) = with_stand_in() else { return };
    assert!(sandbox.compile(&format!("{WORKLOADS}/nvdec_frames"), "cc -ldl"));
    assert_whole(&record_unchanged(&sandbox, "LD_LIBRARY_PATH=.", "-t nvvideo", "./nvdec_frames 5"));
    let expected = [
        ("CreateVideoParser", 1),
        ("ParseVideoData", 6),
        ("CreateDecoder", 1),
        ("DecodePicture", 5),
        ("MapVideoFrame64", 5),
        ("UnmapVideoFrame64", 5),
        ("DestroyVideoParser", 1),
        ("DestroyDecoder", 1),
    ];
    assert_eq!(sandbox.counts("nvvideo_api_sum"), expected.map(|(name, count)| (format!("cuvid{name}"), count)).into());
    assert_eq!(libraries(&sandbox), ["Decoder"]);
}

#[test]
fn each_function_of_the_encoder_has_the_name_of_its_field() {
    let Some(sandbox) = with_stand_in() else { return };
    assert!(sandbox.compile("encoder", &format!("cc {}", sandbox.path("video_stand_in").display())));
    let outcome = record_unchanged(&sandbox, "LD_LIBRARY_PATH=.", "-t nvvideo", "./encoder");
    assert_whole(&outcome);
    assert!(outcome.stdout.contains("nvEncGetEncodePresetConfigEx 1234"));
    let called = Vec::from_iter(outcome.stdout.lines().map(|line| line.split(' ').next().unwrap()));
    let report = sandbox.report();
    let calls = report.rows::<video_call::Row>();
    assert_eq!(Vec::from_iter(calls.iter().map(|call| report.text(call.name))), called);
    assert_eq!(libraries(&sandbox), ["Encoder"]);

    record_unchanged(&sandbox, "LD_LIBRARY_PATH=.", "-t opengl", "./encoder");
    assert!(sandbox.report().rows::<video_call::Row>().is_empty());
}
