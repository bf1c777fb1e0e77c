//! Buffers the rows of each table until they are written.

use std::io::Write;

use gpuscope_format::{Result, Writer};
use gpuscope_model::codes::nvtx_event::{CATEGORY_NAME, DOMAIN_CREATE, THREAD_NAME};
use gpuscope_model::tables::{self, nvtx};

const RECENT_NAMES: usize = 256;

/// Whether NVTX rows of this type name a domain, a category or a thread.
pub fn is_name(event_type: u32) -> bool {
    matches!(event_type, DOMAIN_CREATE | CATEGORY_NAME | THREAD_NAME)
}

macro_rules! pending {
    ($($table:ident),+) => {
        /// The rows of each table that have been converted and not yet written.
        #[derive(Default)]
        pub struct PendingRows { $(pub $table: Vec<tables::$table::Row>),+ }

        impl PendingRows {
            pub fn longest(&self) -> usize {
                0 $(.max(self.$table.len()))+
            }

            /// Writes the tables that have at least `min_rows`, or drops their rows if there is no file.
            pub fn write(&mut self, mut writer: Option<&mut Writer<impl Write>>, min_rows: usize) -> Result<()> {
                $(
                    if self.$table.len() >= min_rows {
                        writer.as_mut().map(|writer| writer.write_rows(&self.$table)).transpose()?;
                        self.$table.clear();
                    }
                )+
                Ok(())
            }
        }
    };
}

// Tables that other rows refer to come first, so that a file that is cut off anywhere has no dangling reference.
pending! {
    session, property, environment, loss, notice, process, thread, gpu, cuda_device, context, stream, mpi_rank,
    call_frame, source_line, model_module, gpu_metric_name, gpu_metric, pause, description, operator, nvtx, api_call,
    kernel, memcpy, memset, synchronization, event_record, graph_run, graph_node, allocation, memory_event,
    memory_sample, cpu_page_fault,
    gpu_page_fault, stack_frame, cpu_sample, python_sample, context_switch, os_call, system_call, mpi_call,
    openmp_event, openacc_event, vulkan_call, opengl_call, video_call, marker_call, khr_debug, debug_range, graphics_work,
    module, module_function, disassembly, source_file, launch_range, counter,
    counter_instance, profiled_launch
}

impl PendingRows {
    /// Copies the rows that name things, which later files of the run need too, from the tables that have at least
    /// `min_rows`.
    pub fn copy_descriptions(&self, to: &mut Self, min_rows: usize) {
        macro_rules! copy {
            ($($table:ident),+) => {$(
                if self.$table.len() >= min_rows {
                    to.$table.extend_from_slice(&self.$table);
                }
            )+};
        }
        copy!(
            property,
            environment,
            process,
            thread,
            gpu,
            cuda_device,
            context,
            stream,
            mpi_rank,
            call_frame,
            source_line,
            model_module,
            gpu_metric_name
        );
        let names = self.nvtx.iter().filter(|_| self.nvtx.len() >= min_rows).filter(|row| is_name(row.event_type));
        for name in names.map(|name| nvtx::Row { start: 0, ..name.clone() }) {
            // Some libraries name a thread or a category before each range.
            if !to.nvtx.iter().rev().take(RECENT_NAMES).any(|known| *known == name) {
                to.nvtx.push(name);
            }
        }
    }
}
