//! The reports, one file each.

mod cpu_sample_sum;
mod cpu_switch_sum;
mod cuda_api_gpu_sum;
mod cuda_api_sum;
mod cuda_api_trace;
mod cuda_gpu_kern_gb_sum;
mod cuda_gpu_kern_sum;
mod cuda_gpu_mem_size_sum;
mod cuda_gpu_mem_time_sum;
mod cuda_gpu_sum;
mod cuda_gpu_trace;
mod cuda_green_context_sum;
mod cuda_kern_exec_sum;
mod cuda_kern_exec_trace;
mod cuda_kern_origin_sum;
mod dx11_pix_sum;
mod dx12_gpu_marker_sum;
mod dx12_pix_sum;
mod gpu_metrics_kern_sum;
mod gpu_metrics_nvtx_sum;
mod job_api_sum;
mod job_bandwidth_sum;
mod job_collective_sum;
mod job_collective_trace;
mod job_kern_sum;
mod job_nvtx_sum;
mod job_operation_trace;
mod job_rank_sum;
mod job_stage_sum;
mod job_work_sum;
mod line_sum;
mod memory_block_trace;
mod memory_sum;
mod memory_use_trace;
mod module_sum;
mod monitor_step_sum;
mod mpi_event_sum;
mod mpi_event_trace;
mod mpi_msg_size_sum;
mod nccl_sum;
mod network_congestion;
mod nvtx_gpu_proj_sum;
mod nvtx_gpu_proj_trace;
mod nvtx_kern_sum;
mod nvtx_pushpop_sum;
mod nvtx_pushpop_trace;
mod nvtx_startend_sum;
mod nvtx_sum;
mod nvvideo_api_sum;
mod op_sum;
mod openacc_sum;
mod opengl_khr_gpu_range_sum;
mod opengl_khr_range_sum;
mod openmp_sum;
mod osrt_sum;
mod python_sample_sum;
mod step_sum;
mod syscall_sum;
mod um_cpu_page_faults_sum;
mod um_sum;
mod um_total_sum;
mod vulkan_api_sum;
mod vulkan_api_trace;
mod vulkan_gpu_marker_sum;
mod vulkan_marker_sum;
mod wddm_queue_sum;

use crate::Report;

/// Every report, in the order of their names.
pub static ALL: &[&Report] = &[
    &cpu_sample_sum::REPORT,
    &cpu_switch_sum::REPORT,
    &cuda_api_gpu_sum::REPORT,
    &cuda_api_sum::REPORT,
    &cuda_api_trace::REPORT,
    &cuda_gpu_kern_gb_sum::REPORT,
    &cuda_gpu_kern_sum::REPORT,
    &cuda_gpu_mem_size_sum::REPORT,
    &cuda_gpu_mem_time_sum::REPORT,
    &cuda_gpu_sum::REPORT,
    &cuda_gpu_trace::REPORT,
    &cuda_green_context_sum::REPORT,
    &cuda_kern_exec_sum::REPORT,
    &cuda_kern_exec_trace::REPORT,
    &cuda_kern_origin_sum::REPORT,
    &dx11_pix_sum::REPORT,
    &dx12_gpu_marker_sum::REPORT,
    &dx12_pix_sum::REPORT,
    &gpu_metrics_kern_sum::REPORT,
    &gpu_metrics_nvtx_sum::REPORT,
    &job_api_sum::REPORT,
    &job_bandwidth_sum::REPORT,
    &job_collective_sum::REPORT,
    &job_collective_trace::REPORT,
    &job_kern_sum::REPORT,
    &job_nvtx_sum::REPORT,
    &job_operation_trace::REPORT,
    &job_rank_sum::REPORT,
    &job_stage_sum::REPORT,
    &job_work_sum::REPORT,
    &line_sum::REPORT,
    &memory_block_trace::REPORT,
    &memory_sum::REPORT,
    &memory_use_trace::REPORT,
    &module_sum::REPORT,
    &monitor_step_sum::REPORT,
    &mpi_event_sum::REPORT,
    &mpi_event_trace::REPORT,
    &mpi_msg_size_sum::REPORT,
    &nccl_sum::REPORT,
    &network_congestion::REPORT,
    &nvtx_gpu_proj_sum::REPORT,
    &nvtx_gpu_proj_trace::REPORT,
    &nvtx_kern_sum::REPORT,
    &nvtx_pushpop_sum::REPORT,
    &nvtx_pushpop_trace::REPORT,
    &nvtx_startend_sum::REPORT,
    &nvtx_sum::REPORT,
    &nvvideo_api_sum::REPORT,
    &op_sum::REPORT,
    &openacc_sum::REPORT,
    &opengl_khr_gpu_range_sum::REPORT,
    &opengl_khr_range_sum::REPORT,
    &openmp_sum::REPORT,
    &osrt_sum::REPORT,
    &python_sample_sum::REPORT,
    &step_sum::REPORT,
    &syscall_sum::REPORT,
    &um_cpu_page_faults_sum::REPORT,
    &um_sum::REPORT,
    &um_total_sum::REPORT,
    &vulkan_api_sum::REPORT,
    &vulkan_api_trace::REPORT,
    &vulkan_gpu_marker_sum::REPORT,
    &vulkan_marker_sum::REPORT,
    &wddm_queue_sum::REPORT,
];

/// The names of the reports that run when none is asked for: those of nsys, in its order, the hot functions, and
/// the holders of memory.
pub const DEFAULT: &[&str] = &[
    "nvtx_sum",
    "osrt_sum",
    "cuda_api_sum",
    "cuda_gpu_kern_sum",
    "cuda_gpu_mem_time_sum",
    "cuda_gpu_mem_size_sum",
    "openmp_sum",
    "opengl_khr_range_sum",
    "opengl_khr_gpu_range_sum",
    "vulkan_marker_sum",
    "vulkan_gpu_marker_sum",
    "dx11_pix_sum",
    "dx12_gpu_marker_sum",
    "dx12_pix_sum",
    "wddm_queue_sum",
    "um_sum",
    "um_total_sum",
    "um_cpu_page_faults_sum",
    "openacc_sum",
    "syscall_sum",
    "cpu_sample_sum",
    "python_sample_sum",
    "memory_sum",
];

/// The names of the reports that run on the files of a job when none is asked for.
pub const DEFAULT_FOR_JOBS: &[&str] =
    &["job_rank_sum", "job_work_sum", "job_stage_sum", "job_collective_sum", "job_bandwidth_sum", "job_kern_sum"];
/// The names of the reports that follow the default ones for a file that holds several ranks.
pub const DEFAULT_FOR_RANKS_OF_FILE: &[&str] = &["job_rank_sum", "job_collective_sum"];
