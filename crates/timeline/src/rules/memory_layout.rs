//! The timeline rule `memory-layout`.

use gpuscope_cubin::KernelOwner;
use gpuscope_roofline::Input;
use gpuscope_stats::readable::{size, time};

use super::rule::{Proposal, Rule, kernel_evidence};
use super::site::{Site, counted, describe, worst};
use super::unfused_attention::find_attention;
use crate::phase_model::{OperatorRun, PhaseModel, amount_of};
use crate::program::Framework;
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "memory-layout",
    title: "Kernels only rearrange data, as its layout does not suit the next operator",
    help: &[
        "Convolutions run channels-last on the tensor cores, so the library converts each NCHW tensor there and back. \
         Otherwise the rule finds the line whose copies, as in transpose().contiguous(), take the most time.",
        "Model: the conversions or the copies disappear. With channels-last, PyTorch's own batch norm kernels also reach \
         a quarter of the attainable bandwidth for their least bytes.",
    ],
    related_report: Some("op_sum"),
    propose,
    check_kernel: None,
};

const CONVERSIONS: [&str; 5] = ["nchwToNhwc", "nhwcToNchw", "batched_transpose_", "NCHW2CNHW", "CNHW2NCHW"];
/// PyTorch's channels-last batch norm reads its input twice, and reaches about this share of the bandwidth.
const NORM_SHARE_OF_BANDWIDTH: f64 = 0.25;

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let saved = |proposal: &Proposal| {
        let changes = proposal.edit.shortened_ops().iter().map(|(op, time)| (&model.schedule.ops[*op], time));
        changes.map(|(op, time)| op.weight * (op.duration - time)).sum::<f64>()
    };
    [channels_last(model), copies(model)].into_iter().flatten().max_by(|a, b| saved(a).total_cmp(&saved(b)))
}

fn is_channels_first(image: &Input) -> bool {
    image.shape.len() >= 4 && image.shape[1] > 1 && image.strides.get(1) != Some(&1)
}

fn first_tensor<'m>(run: &OperatorRun<'m>) -> Option<&'m Input> {
    run.signature?.tensors().next()
}

fn channels_last(model: &PhaseModel) -> Option<Proposal> {
    // The library also pads a few input channels with these kernels, whatever their layout.
    let mut conversions = model.ops_where(|kind| kind.name_has(&CONVERSIONS));
    conversions.retain(|op| first_tensor(model.run_of(*op)).is_none_or(is_channels_first));
    let (example, _) = worst(conversions.iter().map(|op| (model.run_of(*op), model.amount([*op]).time)))?;
    let mut edit = Edit::default();
    conversions.iter().for_each(|op| edit.remove_op(&model.schedule, *op));

    let mut norm_saving = 0.0;
    let is_slow_norm = |run: &&OperatorRun| {
        run.operator().contains("batch_norm")
            && run.kind.owner == KernelOwner::PyTorch
            && first_tensor(run).is_some_and(is_channels_first)
    };
    for run in model.runs.iter().filter(is_slow_norm) {
        let Some((cost, device)) = run.cost.zip(run.device) else { continue };
        let faster = (1e9 * cost.bytes / (NORM_SHARE_OF_BANDWIDTH * device.attainable_bandwidth)).min(run.time);
        model.shorten_run(&mut edit, run, faster);
        norm_saving += run.weight * (run.time - faster);
    }
    let amount = model.amount(conversions);
    let norms = format!(" Batch norm takes {} longer in that layout.", time(norm_saving));
    let message = format!(
        "Convolutions get their tensors channels-first, as {} does. {} convert them to channels-last and back, in {}.{}",
        describe(example),
        counted(amount.count, "kernel", "kernels"),
        time(amount.time),
        if norm_saving > 0.1 * amount.time { &norms } else { "" }
    );
    let fix = match model.program.framework {
        Framework::PyTorch => "Call .to(memory_format=torch.channels_last) on the model and on its input.",
        _ => "Keep the images and the filters in the NHWC layout.",
    };
    let (site, evidence) = (Site::of(example), kernel_evidence(amount));
    Some(Proposal { edit, site, message, fix: fix.to_owned(), evidence, ..Proposal::default() })
}

/// Whether a run copies a tensor to another order of its elements, and changes nothing else.
fn only_rearranges(model: &PhaseModel, run: &OperatorRun) -> bool {
    let mut tensors = run.signature.into_iter().flat_map(|signature| signature.tensors());
    let Some((to, from)) = tensors.next().zip(tensors.next()) else { return false };
    run.operator() == "copy_"
        && run.kind.is_on_device()
        && to.dtype == from.dtype
        && to.strides != from.strides
        && !from.strides.contains(&0)
        && model.is_under(run.call_index, &["contiguous", "reshape"])
}

fn copies(model: &PhaseModel) -> Option<Proposal> {
    let in_attention = find_attention(model).runs;
    let all =
        model.runs.iter().enumerate().filter(|(at, run)| !in_attention.contains(at) && only_rearranges(model, run));
    let all = Vec::from_iter(all.map(|(_, run)| run));
    let (example, _) = worst(all.iter().map(|run| (*run, run.weighted_time())))?;
    // A copy that only the backward pass makes is autograd's choice, and no line of the user's can avoid it.
    let call = example.call.filter(|call| call.forward.is_none())?;
    let is_of_line = |run: &&OperatorRun| {
        run.call.is_some_and(|own| (&own.source, &own.library_source) == (&call.source, &call.library_source))
    };
    let of_line = Vec::from_iter(all.into_iter().filter(is_of_line));
    let mut edit = Edit::default();
    of_line.iter().for_each(|run| model.remove_run(&mut edit, run));
    let amount = amount_of(of_line.iter().copied());
    let bytes: f64 = of_line.iter().filter_map(|run| Some(run.weight * run.cost?.bytes)).sum();
    Some(Proposal {
        edit,
        site: Site::of(example),
        message: format!(
            "{} only rearrange a tensor, such as {}. They move {} in {}.",
            counted(amount.count, "copy", "copies"),
            describe(example),
            size(bytes),
            time(amount.time)
        ),
        fix: "Drop .contiguous() where the next operator takes strides, keep the tensor in the order that the next operator \
              needs, or let torch.compile fold the copy into its neighbour."
            .to_owned(),
        evidence: [kernel_evidence(amount), vec![("bytes", bytes)]].concat(),
        ..Proposal::default()
    })
}
