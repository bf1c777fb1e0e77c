//! The arguments of driver functions, as callbacks get them. Functions that start alike share a struct.

use super::c_structs;

c_structs! {
    LaunchParams = [
        cuLaunchKernel_params, cuLaunchKernel_ptsz_params, cuLaunchCooperativeKernel_params,
        cuLaunchCooperativeKernel_ptsz_params
    ] {
        f: usize, gridDimX: u32, gridDimY: u32, gridDimZ: u32, blockDimX: u32, blockDimY: u32, blockDimZ: u32,
        sharedMemBytes: u32, hStream: usize, kernelParams: usize,
    }

    LaunchExtraParams = [cuLaunchKernel_params, cuLaunchKernel_ptsz_params] { _launch: [u64; 7], extra: usize }

    LaunchExParams = [cuLaunchKernelEx_params, cuLaunchKernelEx_ptsz_params] {
        config: usize, f: usize, kernelParams: usize, extra: usize,
    }

    FuncAttributeParams = [cuFuncSetAttribute_params] { hfunc: usize, attrib: u32, value: u32 }

    KernelAttributeParams = [cuKernelSetAttribute_params] { attrib: u32, val: u32, kernel: usize }

    /// The two have different names for their executable graph.
    GraphLaunchParams = [cuGraphLaunch_params, cuGraphLaunch_ptsz_params] { _graph: usize, hStream: usize }

    InstantiateParams = [
        cuGraphInstantiate_params, cuGraphInstantiate_v2_params, cuGraphInstantiateWithFlags_params,
        cuGraphInstantiateWithParams_params, cuGraphInstantiateWithParams_ptsz_params
    ] { phGraphExec: usize, hGraph: usize }

    UpdateParams = [cuGraphExecUpdate_params, cuGraphExecUpdate_v2_params] { hGraphExec: usize, hGraph: usize }

    ExecParams = [
        cuGraphExecDestroy_params, cuGraphExecKernelNodeSetParams_v2_params, cuGraphExecMemcpyNodeSetParams_params,
        cuGraphExecMemsetNodeSetParams_params, cuGraphExecChildGraphNodeSetParams_params,
        cuGraphExecNodeSetParams_params, cuGraphNodeSetEnabled_params
    ] { hGraphExec: usize }

    /// The third argument is the node's new parameters, or its new child graph.
    NodeEditParams = [
        cuGraphExecKernelNodeSetParams_v2_params, cuGraphExecMemcpyNodeSetParams_params,
        cuGraphExecMemsetNodeSetParams_params, cuGraphExecChildGraphNodeSetParams_params
    ] { hGraphExec: usize, hNode: usize, _change: usize }

    /// The first argument is an address, or says where to put one. Its name varies.
    AddressParams = [
        cuMemAlloc_v2_params, cuMemAllocPitch_v2_params, cuMemAllocManaged_params, cuMemAllocAsync_params,
        cuMemAllocFromPoolAsync_params, cuMemFree_v2_params, cuMemFreeAsync_params
    ] { dptr: u64 }

    SizeParams = [cuMemAlloc_v2_params, cuMemAllocAsync_params, cuMemAllocFromPoolAsync_params] {
        dptr: u64, bytesize: usize,
    }

    PitchParams = [cuMemAllocPitch_v2_params] { dptr: u64, pPitch: usize, WidthInBytes: usize, Height: usize }

    FromPoolParams = [cuMemAllocFromPoolAsync_params, cuMemAllocFromPoolAsync_ptsz_params] {
        _memory: [u64; 2], pool: usize,
    }

    HandleSizeParams = [cuMemCreate_params] { handle: u64, size: usize }

    AllocAsyncParams = [cuMemAllocAsync_params, cuMemAllocAsync_ptsz_params] { _memory: [u64; 2], hStream: usize }

    AllocFromPoolParams = [cuMemAllocFromPoolAsync_params, cuMemAllocFromPoolAsync_ptsz_params] {
        _memory_and_pool: [u64; 3], hStream: usize,
    }

    ContextParams = [cuCtxSynchronize_v2_params] { ctx: usize }

    StreamParams = [cuStreamSynchronize_params, cuStreamSynchronize_ptsz_params] { hStream: usize }

    EventParams = [cuEventSynchronize_params, cuEventDestroy_v2_params] { hEvent: usize }

    StreamWaitParams = [cuStreamWaitEvent_params, cuStreamWaitEvent_ptsz_params] { hStream: usize, hEvent: usize }

    MapParams = [cuMemMap_params] { ptr: u64, size: usize, offset: usize, handle: u64 }

    RangeParams = [cuMemUnmap_params, cuMemAddressReserve_params, cuMemAddressFree_params] { ptr: u64, size: usize }

    RegisterParams = [cuMemHostRegister_v2_params] { p: usize, bytesize: usize }

    /// `cuMemPoolExportPointer` has the same layout, and calls the address `ptr`.
    ExportPointerParams = [cuIpcGetMemHandle_params] { _handle: usize, dptr: u64 }

    ExportRangeParams = [cuMemGetHandleForAddressRange_params] { _handle: usize, dptr: u64, size: usize }

    SetPointerAttributeParams = [cuPointerSetAttribute_params] { _value_and_attribute: [u64; 2], ptr: u64 }

    BindAddressParams = [cuMulticastBindAddr_params] { _multicast: [u64; 2], memptr: u64, size: usize }

    BindAddressOfDeviceParams = [cuMulticastBindAddr_v2_params] { _multicast: [u64; 3], memptr: u64, size: usize }

    BindEndpointAddressParams = [cuLogicalEndpointBindAddr_params] { _endpoint: [u64; 2], ptr: u64, size: usize }

    BindHandleParams = [cuMulticastBindMem_params, cuLogicalEndpointBindMem_params] { _target: [u64; 2], memHandle: u64 }

    BindHandleOfDeviceParams = [cuMulticastBindMem_v2_params] { _multicast: [u64; 3], memHandle: u64 }

    CreateHandleParams = [cuMemCreate_params] { _handle_and_size: [u64; 2], prop: usize }

    ExportHandleParams = [cuMemExportToShareableHandle_params] { _shareable: usize, handle: u64 }

    HandleParams = [cuMemCreate_params, cuMemRelease_params] { handle: u64 }
}
