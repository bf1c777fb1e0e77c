//! Graphics and video interfaces. Only imported traces have those of Direct3D.

use crate::TableDef;
use crate::schema::table;

pub(super) const TABLES: &[&TableDef] = &[
    vulkan_call::TABLE,
    opengl_call::TABLE,
    dx12_call::TABLE,
    dx12_memory_operation::TABLE,
    marker_call::TABLE,
    debug_range::TABLE,
    graphics_work::TABLE,
    khr_debug::TABLE,
    video_call::TABLE,
];

table! {
    /// A call of Vulkan.
    vulkan_call {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        name: StringId,
        /// 53 for a call, 60 for the creation of an object, 66 for a call that begins or ends a label.
        event_class: u32,
        correlation: Option<i64> => Rising,
        /// The object that the call was made on. For a present that gpuscope recorded, it is the swapchain.
        context: Option<i64>,
    }
}

table! {
    /// A call of OpenGL, EGL or GLX.
    opengl_call {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        name: StringId,
        correlation: Option<i64> => Rising,
        /// The current context, or for a swap that gpuscope recorded, the surface.
        context: Option<i64>,
    }
}

table! {
    /// A call of Direct3D 12.
    dx12_call {
        id: i64 => Rising,
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        name: StringId,
    }
}

table! {
    /// The heap that a `dx12_call` made or touched.
    dx12_memory_operation {
        call: i64 => Rising,
        device: Option<u32>,
        heap_type: Option<u32>,
        heap_flags: Option<u32>,
        /// 2 write-combine, 3 write-back.
        page_property: Option<u32>,
    }
}

table! {
    /// A call that opens or closes a debug range on the CPU.
    marker_call {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        name: StringId,
        /// 1 Vulkan, 2 Direct3D 11, 3 Direct3D 12.
        api: u32,
        /// The same for both calls of a range, within one thread.
        correlation: Option<i64> => Rising,
        /// The label. The closing call has none.
        text: Option<StringId>,
    }
}

table! {
    /// A debug label on the CPU, as the timeline draws it. `marker_call` and `khr_debug` have the same in nsys's form.
    debug_range {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        text: StringId,
    }
}

table! {
    /// Work that a graphics interface ran on a GPU.
    graphics_work {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        name: StringId,
        /// 0 OpenGL, 1 Vulkan, 3 Direct3D 12.
        api: u32,
        device: Option<u32>,
        context: Option<i64>,
        /// That of the call which submitted the work.
        correlation: Option<i64> => Rising,
        /// The label, if the work is a debug range.
        text: Option<StringId>,
    }
}

table! {
    /// A range or message of OpenGL's `KHR_debug`.
    khr_debug {
        start: i64 => Rising,
        /// Null for a message, and for a range that was never closed.
        duration: Option<i64> => Noisy,
        thread: ThreadId,
        /// 62 a range on the CPU, 63 on the GPU.
        event_class: u32,
        text: Option<StringId>,
        /// The id that the program gave to the range or message.
        id: Option<i64>,
    }
}

table! {
    /// A call of NVENC, NVDEC or nvJPEG.
    video_call {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        name: StringId,
        /// 0 encoder, 1 decoder, 2 JPEG.
        library: u32,
    }
}
