//! Any trace as a folder of Parquet files, one for each of nsys's tables.

use std::fs::{self, File};
use std::path::Path;

use arrow_schema::DataType;
use gpuscope_model::Trace;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::WriterProperties;

use crate::Result;
use crate::arrow_tables::{for_each_batch, schema_of};
use crate::nsys::{Selection, Sheet, sheets};

const ROW_GROUP_ROWS: usize = 262_144;

/// Makes the folder, which is of no use if this fails.
pub fn write_parquet(trace: &dyn Trace, folder: &Path, selection: &Selection) -> Result<()> {
    fs::create_dir(folder)?;
    for sheet in sheets(trace)? {
        if selection.takes(&sheet, trace)? {
            write_table(trace, &sheet, File::create_new(folder.join(file_name(&sheet.schema.name)))?)?;
        }
    }
    Ok(())
}

/// A table's name comes from the input, so it is escaped to stay inside the folder.
fn file_name(table: &str) -> String {
    let escape = |byte: u8| match byte {
        b'_' | b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("{}.parquet", table.bytes().map(escape).collect::<String>())
}

fn write_table(trace: &dyn Trace, sheet: &Sheet, file: File) -> Result<()> {
    let schema = schema_of(trace, sheet)?;
    let mut properties = WriterProperties::builder()
        // An export replaces only folders whose files say this.
        .set_created_by(concat!("gpuscope version ", env!("CARGO_PKG_VERSION")).to_owned())
        .set_compression(Compression::ZSTD(Default::default()))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    for field in schema.fields().iter().filter(|field| *field.data_type() == DataType::Int64) {
        // What a column falls back to once it has too many distinct values for a dictionary.
        properties = properties.set_column_encoding(field.name().as_str().into(), Encoding::DELTA_BINARY_PACKED);
    }
    let mut writer = ArrowWriter::try_new(file, schema.clone(), Some(properties.build()))?;
    for_each_batch(trace, sheet, &schema, |batch| Ok(writer.write(&batch)?))?;
    writer.close()?;
    Ok(())
}
