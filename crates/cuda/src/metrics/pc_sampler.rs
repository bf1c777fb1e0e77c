//! PC sampling: where each warp is in the code, and why it is stalled.

use super::instruction_counts::{self, InstructionCounts};
use crate::library::{Library, c_text, call, functions};
use crate::{Context, Cupti, Error, Result, sys};

functions! {
    Functions {
        cuptiPCSamplingEnable(*mut sys::PcParams);
        cuptiPCSamplingDisable(*mut sys::PcParams);
        cuptiPCSamplingGetNumStallReasons(*mut sys::StallCountParams);
        cuptiPCSamplingGetStallReasons(*mut sys::StallNamesParams);
        cuptiPCSamplingSetConfigurationAttribute(*mut sys::PcAttributesParams);
        cuptiPCSamplingStart(*mut sys::PcParams);
        cuptiPCSamplingStop(*mut sys::PcParams);
        cuptiPCSamplingGetData(*mut sys::PcDataParams);
    }
}

/// CUPTI's default takes 512 MB.
const HARDWARE_BUFFER_BYTES: usize = 32 << 20;
const RECORDS: usize = 1024;

/// The PC sampler of one context. When it starts, or at any launch, it takes the counter hardware from the range
/// profiler until it is dropped.
#[derive(Debug)]
pub struct PcSampler {
    cupti: &'static Cupti,
    functions: Functions,
    context: Context,
    period: u32,
    reasons: Vec<(u32, String)>,
    /// CUPTI keeps a pointer to `data`, which points to `records`, whose items point into `stalls`.
    data: Box<sys::PcData>,
    records: Vec<sys::PcRecord>,
    stalls: Vec<sys::PcStall>,
}

/// The PC samples of one run of a kernel.
#[derive(Debug, Default)]
pub struct PcSamples {
    pub stalls: InstructionCounts,
    /// The number of samples that the hardware could not deliver in time.
    pub dropped: u64,
    /// The number of samples in functions that CUPTI does not know.
    pub unplaced: u64,
}

/// Calls a function whose one argument starts with its own size and the context.
macro_rules! in_context {
    ($sampler:expr, $name:ident, $params:ident { $($field:ident: $value:expr),* $(,)? }) => {
        call!($sampler, $name(&mut sys::$params {
            size: size_of::<sys::$params>(),
            pPriv: 0,
            ctx: $sampler.context.0,
            $($field: $value,)*
        }))
    };
}

impl PcSampler {
    /// Each SM gives a sample every `2^period` cycles.
    pub fn new(cupti: &'static Cupti, context: Context, period: u32) -> Result<Self> {
        let functions = Functions::find(&Library::open(cupti.path())?);
        let (reasons, data, records, stalls) = Default::default();
        let mut sampler = Self { cupti, functions, context, period, reasons, data, records, stalls };
        // SAFETY: CUPTI checks the context.
        unsafe { in_context!(sampler, cuptiPCSamplingEnable, PcParams {}) }?;
        sampler.reasons = sampler.stall_reasons()?;
        sampler.configure().map(|()| sampler)
    }

    pub fn context(&self) -> Context {
        self.context
    }

    pub fn period(&self) -> u32 {
        self.period
    }

    fn stall_reasons(&self) -> Result<Vec<(u32, String)>> {
        let mut count = 0_usize;
        // SAFETY: each pointer is to as many items as CUPTI is told of, and each name ends in a zero that it leaves.
        unsafe {
            let count_at = &raw mut count as usize;
            in_context!(self, cuptiPCSamplingGetNumStallReasons, StallCountParams { numStallReasons: count_at })?;
            let mut indices = vec![0_u32; count];
            let mut names = vec![[0_u8; sys::CUPTI_STALL_REASON_STRING_SIZE as usize + 1]; count];
            let mut pointers = Vec::from_iter(names.iter_mut().map(|name| name.as_mut_ptr()));
            in_context!(
                self,
                cuptiPCSamplingGetStallReasons,
                StallNamesParams {
                    numStallReasons: count,
                    stallReasonIndex: indices.as_mut_ptr() as usize,
                    stallReasons: pointers.as_mut_ptr() as usize,
                }
            )?;
            Ok(indices.into_iter().zip(pointers.iter().map(|name| c_text(name.cast()).unwrap_or_default())).collect())
        }
    }

    fn configure(&mut self) -> Result<()> {
        let indices = Vec::from_iter(self.reasons.iter().map(|(index, _)| *index));
        self.stalls = vec![sys::PcStall::default(); RECORDS * indices.len()];
        let record = |stalls: &mut [sys::PcStall]| sys::PcRecord {
            size: size_of::<sys::PcRecord>(),
            stallReason: stalls.as_mut_ptr() as usize,
            ..Default::default()
        };
        self.records = self.stalls.chunks_mut(indices.len().max(1)).map(record).collect();
        *self.data = sys::PcData {
            size: size_of::<sys::PcData>(),
            collectNumPcs: self.records.len(),
            pPcData: self.records.as_mut_ptr() as usize,
            ..Default::default()
        };
        let continuous = sys::CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS as usize;
        let mut attributes = [
            (sys::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD, self.period as usize, 0),
            (sys::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON, indices.len(), indices.as_ptr() as usize),
            (sys::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE, HARDWARE_BUFFER_BYTES, 0),
            (sys::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE, continuous, 0),
            (sys::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL, 1, 0),
            (sys::CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER, &raw mut *self.data as usize, 0),
        ]
        .map(|(kind, first, second)| sys::PcAttribute {
            attributeType: kind,
            attributeStatus: 0,
            attributeData: [first, second, 0],
        });
        // SAFETY: the list comes with its length, and the buffer lives until sampling is disabled.
        unsafe {
            in_context!(
                self,
                cuptiPCSamplingSetConfigurationAttribute,
                PcAttributesParams {
                    numAttributes: attributes.len(),
                    pPCSamplingConfigurationInfo: attributes.as_mut_ptr() as usize,
                }
            )
        }
    }

    pub fn start(&mut self) -> Result<()> {
        // SAFETY: CUPTI checks the context.
        match unsafe { in_context!(self, cuptiPCSamplingStart, PcParams {}) } {
            Err(Error::Cupti { code: sys::CUPTI_ERROR_UNKNOWN, .. }) => Err(self.cupti.note_shutdown()),
            started => started,
        }
    }

    /// Stops sampling, and returns the samples. The GPU must be idle.
    pub fn stop(&mut self) -> Result<PcSamples> {
        let stalls = self.reasons.iter().map(|(_, name)| (name.clone(), Default::default())).collect();
        let mut samples = PcSamples { stalls, ..Default::default() };
        let data = &raw mut *self.data as usize;
        // SAFETY: CUPTI checks the context, and the buffer is the one that it was configured with.
        unsafe {
            // Stopping fills the buffer once. The rest has to be asked for, which also clears the buffer's totals.
            in_context!(self, cuptiPCSamplingStop, PcParams {})?;
            loop {
                self.add_buffer_to(&mut samples);
                in_context!(self, cuptiPCSamplingGetData, PcDataParams { pcSamplingData: data })?;
                if self.data.totalNumPcs == 0 {
                    return Ok(samples);
                }
            }
        }
    }

    fn add_buffer_to(&self, samples: &mut PcSamples) {
        samples.dropped += self.data.droppedSamples;
        samples.unplaced += self.data.nonUsrKernelsTotalSamples;
        let records = self.records.iter().zip(self.stalls.chunks(self.reasons.len().max(1)));
        for (record, stalls) in records.take(self.data.totalNumPcs) {
            for stall in stalls.iter().take(record.stallReasonCount) {
                let reason = self.reasons.iter().find(|(index, _)| *index == stall.pcSamplingStallReasonIndex);
                let Some((_, reason)) = reason else { continue };
                // SAFETY: CUPTI has filled the record, and never frees the name.
                unsafe {
                    instruction_counts::add(
                        &mut samples.stalls,
                        reason,
                        record.functionName,
                        record.pcOffset,
                        stall.samples.into(),
                    );
                }
            }
        }
    }

    fn check(&self, call: &'static str, code: u32) -> Result<()> {
        self.cupti.check(call, code)
    }
}

impl Drop for PcSampler {
    fn drop(&mut self) {
        // SAFETY: CUPTI checks the context, and the buffer is still there.
        let _ = unsafe { in_context!(self, cuptiPCSamplingDisable, PcParams {}) };
    }
}
