//! Decides which columns of an aligned table are shown, and how wide.

use std::cmp::Reverse;

/// Text is cut down to this width before a column is hidden. The index is that column's detail level, so less important
/// columns are hidden sooner.
const MIN_TEXT_WIDTH: [usize; 4] = [12, 26, 36, 48];

/// The widths that a column's heading and cells need, and how important the column is.
#[derive(Clone, Copy, Debug, Default)]
pub struct ColumnSize {
    pub heading: usize,
    pub cells: usize,
    /// Whether the column holds text, which can be cut. Numbers cannot.
    pub is_text: bool,
    /// The detail level. Columns with a higher level are hidden first.
    pub detail: u8,
}

impl ColumnSize {
    fn width(&self, text_limit: usize) -> usize {
        self.heading.max(if self.is_text { self.cells.min(text_limit) } else { self.cells }).max(1)
    }
}

/// Returns the width of each column, or `None` for a hidden one, so that the columns and a `gap` after each fit into
/// `room`.
pub fn fit(sizes: &[ColumnSize], available_width: usize, gap: usize) -> Vec<Option<usize>> {
    let mut shown = vec![true; sizes.len()];
    let needed = |shown: &[bool], text_limit: usize| -> usize {
        sizes.iter().zip(shown).filter(|(_, shown)| **shown).map(|(size, _)| size.width(text_limit) + gap).sum()
    };

    let mut hiding_order: Vec<usize> = (0..sizes.len()).collect();
    hiding_order.sort_by_key(|&index| {
        let size = sizes[index];
        (size.cells > 0, Reverse(size.detail), size.is_text, Reverse(index))
    });
    hiding_order.pop();
    for index in hiding_order {
        let detail = if sizes[index].cells == 0 { u8::MAX } else { sizes[index].detail };
        if needed(&shown, MIN_TEXT_WIDTH[usize::from(detail).min(MIN_TEXT_WIDTH.len() - 1)]) <= available_width {
            break;
        }
        shown[index] = false;
    }

    let longest = sizes.iter().map(|size| size.cells).max().unwrap_or(0).min(available_width);
    let text_limit = (1..=longest).rfind(|limit| needed(&shown, *limit) <= available_width).unwrap_or(1);
    sizes.iter().zip(shown).map(|(size, shown)| shown.then(|| size.width(text_limit))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_shrinks_then_details_go_then_text_shrinks_further() {
        let number = |detail| ColumnSize { heading: 3, cells: 8, is_text: false, detail };
        let sizes = [number(0), number(2), number(1), ColumnSize { heading: 4, cells: 90, is_text: true, detail: 0 }];
        assert_eq!(fit(&sizes, 200, 2), [Some(8), Some(8), Some(8), Some(90)]);
        assert_eq!(fit(&sizes, 72, 2), [Some(8), Some(8), Some(8), Some(40)]);
        assert_eq!(fit(&sizes, 60, 2), [Some(8), None, Some(8), Some(38)]);
        assert_eq!(fit(&sizes, 30, 2), [Some(8), None, None, Some(18)]);
    }
}
