"""Options for parsing a file."""

from pydantic import Field

from linkr_dagster.config.base import Settings


class ReadOptions(Settings):
    delimiter: str | None = Field(None, min_length=1, max_length=1, description="Found from the file when left out.")
    quote: str | None = Field(None, min_length=1, max_length=1, description="Found from the file when left out.")
    encoding: str | None = Field(None, description="Found from the file when left out.")
    header: bool = Field(True, description="Whether the first row names the columns.")
    sheet: str | None = Field(None, description="The sheet of a workbook.")
    record: str | None = Field(None, description="The XML element, or the JSON array, of the records.")
    start_row: int | None = Field(None, ge=1, description="The table's first row or line. Found when left out.")
    start_column: str | None = Field(None, pattern=r"^[A-Za-z]{1,3}$", description="The letter of its first column.")
    limit: int = Field(0, ge=0, description="Read this many rows at most; 0 reads all.")

    @property
    def skipped_column_count(self) -> int:
        """The number of columns before `start_column`."""
        return parse_column_letters(self.start_column or "A")


def parse_column_letters(letters: str) -> int:
    """Return the zero-based index of the spreadsheet column `letters`."""
    column_number = 0
    for letter in letters.upper():
        column_number = 26 * column_number + ord(letter) - ord("A") + 1
    return column_number - 1
