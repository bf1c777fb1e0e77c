//! SASS metrics: counts what each instruction does, for which CUPTI patches the kernel.

use std::mem::offset_of;

use super::instruction_counts::{self, InstructionCounts};
use super::{c_string, request};
use crate::library::{Library, functions};
use crate::{Context, Cupti, Result, sys};

functions! {
    Functions {
        cuptiSassMetricsGetProperties(*mut sys::SassMetricParams);
        cuptiSassMetricsSetConfig(*mut sys::SassConfigParams);
        cuptiSassMetricsUnsetConfig(*mut sys::SassUnsetParams);
        cuptiSassMetricsEnable(*mut sys::SassEnableParams);
        cuptiSassMetricsGetDataProperties(*mut sys::SassSizeParams);
        cuptiSassMetricsFlushData(*mut sys::SassFlushParams);
        cuptiSassMetricsDisable(*mut sys::SassDisableParams);
    }
}

/// Collects SASS metrics in one context. A process can have only one for each GPU, ever: CUPTI refuses a second
/// configuration, even after an unset.
///
/// It must be dropped before its context ends. CUPTI keeps memory of that context, on which kernels of another would
/// fault.
#[derive(Debug)]
pub struct SassCounter {
    cupti: &'static Cupti,
    functions: Functions,
    /// The GPU's ordinal, once it is configured.
    device: Option<u32>,
    context: Context,
    /// CUPTI's id for each metric, and the name under which it is reported.
    metrics: Vec<(u64, &'static str)>,
}

impl SassCounter {
    /// Each of `metrics` is CUPTI's name and the name to report. Those that the chip lacks are left out.
    pub fn new(
        cupti: &'static Cupti,
        context: Context,
        device: u32,
        chip: &str,
        metrics: &[(&str, &'static str)],
    ) -> Result<Self> {
        let functions = Functions::find(&Library::open(cupti.path())?);
        let mut counter = Self { cupti, functions, device: None, context, metrics: Vec::new() };
        let chip = c_string(chip);
        // SAFETY: the names and the list outlive the calls.
        unsafe {
            for (metric, name) in metrics {
                let metric = c_string(metric);
                let found = request!(
                    counter,
                    cuptiSassMetricsGetProperties,
                    SassMetricParams { pChipName: chip.as_ptr() as usize, pMetricName: metric.as_ptr() as usize }
                );
                counter.metrics.extend(found.map(|found| (found.metric[0], *name)));
            }
            let whole_gpu = sys::CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU as u8;
            let config = |(id, _): &(u64, &str)| sys::SassConfig { metricId: *id, outputGranularity: whole_gpu };
            let configs = Vec::from_iter(counter.metrics.iter().map(config));
            request!(
                counter,
                cuptiSassMetricsSetConfig,
                SassConfigParams {
                    structSize: offset_of!(sys::SassConfigParams, deviceIndex) + size_of::<u32>(),
                    numOfMetricConfig: configs.len(),
                    pConfigs: configs.as_ptr() as usize,
                    deviceIndex: device,
                }
            )?;
        }
        counter.device = Some(device);
        Ok(counter)
    }

    pub fn context(&self) -> Context {
        self.context
    }

    /// Counts one run. `run` must wait for its kernel. Counting is enabled for that run alone, as a later flush would
    /// repeat its counts.
    pub fn count(&self, run: impl FnOnce() -> Result<()>) -> Result<InstructionCounts> {
        let size = offset_of!(sys::SassEnableParams, enableLazyPatching) + size_of::<u8>();
        // SAFETY: CUPTI checks the context.
        unsafe {
            request!(
                self,
                cuptiSassMetricsEnable,
                SassEnableParams { structSize: size, ctx: self.context.0, enableLazyPatching: 1 }
            )?;
            let instruction_counts = run().and_then(|()| self.read());
            request!(self, cuptiSassMetricsDisable, SassDisableParams { ctx: self.context.0 }).and(instruction_counts)
        }
    }

    fn read(&self) -> Result<InstructionCounts> {
        let mut instruction_counts: InstructionCounts =
            self.metrics.iter().map(|(_, name)| (name.to_string(), Default::default())).collect();
        // SAFETY: there are as many records and values as CUPTI asked for, and it fills in the names.
        unsafe {
            let size = request!(self, cuptiSassMetricsGetDataProperties, SassSizeParams { ctx: self.context.0 })?;
            let count = size.numOfPatchedInstructionRecords;
            let instances = size.numOfInstances;
            let mut values = vec![sys::SassValue::default(); count * instances];
            if values.is_empty() {
                return Ok(instruction_counts);
            }
            let record = |values: &mut [sys::SassValue]| sys::SassRecord {
                structSize: size_of::<sys::SassRecord>(),
                pInstanceValues: values.as_mut_ptr() as usize,
                ..Default::default()
            };
            let mut records = Vec::from_iter(values.chunks_mut(instances).map(record));
            request!(
                self,
                cuptiSassMetricsFlushData,
                SassFlushParams {
                    // CUPTI wants the size without the last field.
                    structSize: offset_of!(sys::SassFlushParams, pMetricsData),
                    ctx: self.context.0,
                    numOfPatchedInstructionRecords: count,
                    numOfInstances: instances,
                    pMetricsData: records.as_mut_ptr() as usize,
                }
            )?;
            for (record, values) in records.iter().zip(values.chunks(instances)) {
                for value in values {
                    let Some((_, name)) = self.metrics.iter().find(|(id, _)| *id == value.metricId) else { continue };
                    instruction_counts::add(
                        &mut instruction_counts,
                        name,
                        record.functionName,
                        record.pcOffset.into(),
                        value.value,
                    );
                }
            }
        }
        Ok(instruction_counts)
    }

    fn check(&self, call: &'static str, code: u32) -> Result<()> {
        self.cupti.check(call, code)
    }
}

impl Drop for SassCounter {
    fn drop(&mut self) {
        let Some(device) = self.device.filter(|_| !self.cupti.is_shut_down()) else { return };
        let size = offset_of!(sys::SassUnsetParams, deviceIndex) + size_of::<u32>();
        // SAFETY: the struct holds no pointers.
        let _ = unsafe {
            request!(self, cuptiSassMetricsUnsetConfig, SassUnsetParams { structSize: size, deviceIndex: device })
        };
    }
}
