# Three rules for the table of benchmarks.make_people.
domains:
  real_email: {base: email, patterns: {'^noemail@.*': ''}}
rules:
  - name: name and email
    mode: per_field
    fields:
      - {field: email, domain: real_email}
      - {field: first_name, domain: person_name, compare: jaro_winkler, threshold: 0.85}
      - {field: last_name, domain: person_name, compare: jaro_winkler, threshold: 0.85}
  - name: name and birth date
    mode: per_field
    fields:
      - {field: dob, domain: birth_date}
      - {field: first_name, domain: person_name, compare: jaro_winkler, threshold: 0.9}
      - {field: last_name, domain: person_name, compare: jaro_winkler, threshold: 0.9}
  - name: name and home
    threshold: 0.88
    fields:
      - {field: first_name, domain: person_name, compare: jaro_winkler, weight: 35}
      - {field: last_name, domain: person_name, compare: jaro_winkler, weight: 20}
      - {field: street, domain: address, compare: levenshtein, weight: 30}
      - {field: postcode, weight: 15}
