//! Converts the stacks that CUDA calls and Python samples share.

use gpuscope_model::tables::call_frame;
use gpuscope_wire::stacks::Frame;

use super::recording::Recording;

/// The name of a function without a symbol. Putting the address in each name, as nsys does, would fill the string
/// table.
pub const NO_NAME: &str = "[unknown]";

impl Recording {
    /// Returns the id of a stack, and writes its frames if it is new. Ids start at one.
    pub(super) fn stack(&mut self, frames: Vec<Frame>) -> i64 {
        if let Some(known) = self.stacks.get(&frames) {
            return *known;
        }
        self.stack_count += 1;
        let stack = self.stack_count;
        for (depth, frame) in (0..).zip(&frames) {
            let (function, file, address, line) = match frame {
                Frame::Native { address, file, file_offset } => {
                    (self.symbols.function_at(file, *file_offset), file, Some(*address as i64), None)
                }
                Frame::Python { function, file, line } => (Some(function.clone()), file, None, Some(*line)),
            };
            let symbol = self.strings.intern(function.as_deref().unwrap_or(NO_NAME));
            let module = self.strings.intern(file);
            if let Some((source_lines, line)) = self.source_lines.as_mut().zip(line) {
                self.pending.source_line.extend(source_lines.take(module, file, line));
            }
            let unresolved = Some(function.is_none().into());
            self.pending.call_frame.push(call_frame::Row { stack, symbol, module, unresolved, address, depth, line });
        }
        self.stacks.insert(frames, stack);
        stack
    }
}
