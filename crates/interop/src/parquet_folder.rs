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
use crate::nsys::{NsysTable, TableSelection, nsys_tables};

const ROW_GROUP_ROWS: usize = 262_144;

/// Creates the folder and writes the selected tables. After an error the caller must discard the folder.
pub fn write_parquet(trace: &dyn Trace, folder: &Path, selection: &TableSelection) -> Result<()> {
    fs::create_dir(folder)?;
    for nsys_table in nsys_tables(trace)? {
        if selection.includes(&nsys_table, trace)? {
            write_table(trace, &nsys_table, File::create_new(folder.join(file_name(&nsys_table.schema.name)))?)?;
        }
    }
    Ok(())
}

/// The name of a table's file. The table's name comes from the input, so it is escaped to stay inside the folder.
fn file_name(table: &str) -> String {
    let escape = |byte: u8| match byte {
        b'_' | b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("{}.parquet", table.bytes().map(escape).collect::<String>())
}

fn write_table(trace: &dyn Trace, nsys_table: &NsysTable, file: File) -> Result<()> {
    let schema = schema_of(trace, nsys_table)?;
    let mut properties = WriterProperties::builder()
        // An export replaces only folders whose files say this.
        .set_created_by(concat!("gpuscope version ", env!("CARGO_PKG_VERSION")).to_owned())
        .set_compression(Compression::ZSTD(Default::default()))
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
    for field in schema.fields().iter().filter(|field| *field.data_type() == DataType::Int64) {
        // A column falls back to this encoding once it has too many distinct values for a dictionary.
        properties = properties.set_column_encoding(field.name().as_str().into(), Encoding::DELTA_BINARY_PACKED);
    }
    let mut writer = ArrowWriter::try_new(file, schema.clone(), Some(properties.build()))?;
    for_each_batch(trace, nsys_table, &schema, |batch| Ok(writer.write(&batch)?))?;
    writer.close()?;
    Ok(())
}
