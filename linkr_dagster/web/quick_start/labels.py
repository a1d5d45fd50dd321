"""The labels of the choices on the quick start's page."""

from linkr_dagster.config.semantic_types import SemanticType

TYPE_LABELS: dict[str, dict[SemanticType, str]] = {
    "Names": {
        "full_name": "Person's full name",
        "given_name": "First name",
        "middle_name": "Middle name",
        "family_name": "Last name",
        "former_family_name": "Former last name",
        "nickname": "Nickname",
        "salutation": "Title (Mr, Dr)",
        "name_suffix": "Suffix (Jr, III)",
        "organisation_name": "Organisation's name",
    },
    "Personal details": {
        "birth_date": "Date or year of birth",
        "birth_month": "Month of birth",
        "birth_day": "Day of birth (1 to 31)",
        "birth_place": "Place of birth",
        "age": "Age",
        "age_date": "Date the age was recorded",
        "sex": "Sex",
    },
    "Contact": {"email": "Email address", "phone": "Phone number", "website": "Website"},
    "Address": {
        "street": "Street address",
        "street_number": "House number",
        "unit": "Flat or suite",
        "city": "City or town",
        "region": "State or region",
        "postcode": "Postcode",
        "country": "Country",
        "latitude": "Latitude",
        "longitude": "Longitude",
        "coordinates": "Latitude and longitude",
    },
    "Identifiers": {
        "identity_number": "Identity or tax number",
        "account_number": "Account number",
        "bank": "Bank details",
    },
    "Other": {
        "date": "Other date",
        "number": "Number or amount",
        "category": "Category",
        "text": "Other text",
        "context": "Shared detail (employer)",
        "ignore": "Not compared",
    },
}

ENCODING_LABELS = {
    "utf-8": "Unicode",
    "utf-16": "Unicode, 16-bit",
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
    "cp1258": "Vietnamese",
    "cp874": "Thai",
    "cp932": "Japanese",
    "cp949": "Korean",
    "gb18030": "Simplified Chinese",
    "big5hkscs": "Traditional Chinese",
    "iso8859-2": "Central European, ISO",
    "iso8859-15": "Western European, ISO",
    "koi8-r": "Cyrillic, KOI8",
    "cp850": "Western European, DOS",
    "cp852": "Central European, DOS",
    "cp866": "Cyrillic, DOS",
    "mac_roman": "Western European, Mac",
}

DELIMITER_LABELS = {",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Vertical bar", ":": "Colon", " ": "Space"}
QUOTE_LABELS = {'"': "Double quote", "'": "Single quote"}
