// Package table reads tables as spreadsheets and people save them, and writes
// CSV that is safe to open in a spreadsheet.
//
// [Read] takes CSV, TSV, xlsx and LIBSVM files, gzipped or not, and tells them
// apart by content. It finds the separator, the decimal mark and the header, and
// passes over titles, empty rows and footers. A [Table] holds the file's text and
// where each row starts; cells become numbers or strings when they are asked for,
// so columns that nobody reads cost nothing and cannot fail.
//
// Rows and columns count from 0 here, and from 1 in messages.
package table
