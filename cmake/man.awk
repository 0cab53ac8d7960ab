# Turns a tool's page of the manual into a man page, so that it is written once.
#
#   awk -v version=1.0 -v date=2000-01-31 -v tools="A B" -v docs=FOLDER -f man.awk pprun.md
#
# It knows only the Markdown that those pages use. A page opens with "# name: summary", and its first
# code block is the synopsis. A table's rows become tagged paragraphs, which fit any terminal.

BEGIN {
    # Without these, roff would set a typographer's dash, quote or accent that no shell takes.
    literal["-"] = "\\-"; literal["'"] = "\\(aq"; literal["`"] = "\\(ga"
    literal["^"] = "\\(ha"; literal["~"] = "\\(ti"; literal["\""] = "\\(dq"
}

function escape(text, is_code,    out, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        out = out (c == "\\" ? "\\e" : is_code && c in literal ? literal[c] : c)
    }
    return out
}

# A link keeps its text, and names its file unless that is this page.
function without_links(text,    out, link, target) {
    while (match(text, /\[[^][]*\]\([^ )]*\)/)) {
        out = out substr(text, 1, RSTART - 1)
        link = substr(text, RSTART + 1, RLENGTH - 2)
        text = substr(text, RSTART + RLENGTH)
        target = substr(link, index(link, "](") + 2)
        sub(/#.*/, "", target)
        sub(/.*\//, "", target)
        out = out substr(link, 1, index(link, "](") - 1)
        if (target ~ /\.md$/)
            out = out " (" target ")"
    }
    return out text
}

function with_fonts(text,    out, parts, count, i) {
    count = split(without_links(text), parts, "`")
    for (i = 1; i <= count; i++) {
        parts[i] = escape(parts[i], i % 2 == 0)
        while (i % 2 && sub(/\*\*/, is_strong ? "\\\\fR" : "\\\\fB", parts[i]))
            is_strong = !is_strong
        out = out (i % 2 ? parts[i] : "\\fB" parts[i] (is_strong ? "" : "\\fR"))
    }
    return out
}

function put_line(line) {
    print (line ~ /^[.']/ ? "\\&" : "") line
}

function put_text(text,    words, count, line, i) {
    count = split(with_fonts(text), words, " ")
    for (i = 1; i <= count; i++) {
        if (line != "" && length(line words[i]) > 72) {
            put_line(line)
            line = ""
        }
        line = line (line == "" ? "" : " ") words[i]
    }
    if (line != "")
        put_line(line)
}

function end_paragraph() {
    put_text(paragraph)
    paragraph = ""
}

function begin_block(macro) {
    end_paragraph()
    if (macro != ".PP" || !follows_heading)
        print macro
    follows_heading = macro ~ /^\.S[HS]/
}

function cells_of(row, cells,    count, i) {
    gsub(/\\\|/, "\001", row)
    count = split(substr(row, 2), cells, "|") - 1
    for (i = 1; i <= count; i++) {
        gsub(/^ +| +$/, "", cells[i])
        gsub("\001", "|", cells[i])
    }
    return count
}

function put_row(row,    cells, count, filled, i) {
    count = cells_of(row, cells)
    begin_block(".TP")
    put_line(with_fonts(cells[1]))
    for (i = 2; i <= count; i++) {
        if (cells[i] == "")
            continue
        if (filled++)
            print ".br"
        put_text((count > 2 && columns[i] != "Meaning" ? columns[i] ": " : "") cells[i])
    }
}

NR == 1 {
    name = substr($2, 1, length($2) - 1)
    print ".\\\" -*- coding: UTF-8 -*-"
    printf ".TH %s 1 %s \"parcelport %s\" \"parcelport manual\"\n", toupper(name), date, version
    printf ".nh\n.ad l\n.SH NAME\n%s \\- %s\n", name, substr($0, index($0, ": ") + 2)
    begin_block(".SH SYNOPSIS")
    next
}

/^```/ {
    if (!in_code) {
        begin_block(".PP")
        print (blocks++ ? ".RS 4\n.nf" : ".nf")
    } else if (blocks > 1) {
        print ".fi\n.RE"
    } else {
        print ".fi"
        begin_block(".SH DESCRIPTION")
    }
    in_code = !in_code
    next
}

in_code { put_line(escape($0, 1)); next }
/^$/ { end_paragraph(); rows = 0; next }
/^##/ { gsub(/`/, ""); begin_block(/^###/ ? ".SS " substr($0, 5) : ".SH " toupper(substr($0, 4))); next }
/^\|/ { if (++rows == 1) cells_of($0, columns); else if (rows > 2) put_row($0); next }
/^- / { begin_block(".IP \\(bu 2"); paragraph = substr($0, 3); next }
/^[0-9]+\. / { begin_block(".IP " $1 " 4"); paragraph = substr($0, length($1) + 2); next }
paragraph == "" { begin_block(".PP") }
{ paragraph = paragraph " " $0 }

END {
    begin_block(".SH SEE ALSO")
    count = split(tools, names, " ")
    for (i = 1; i <= count; i++)
        if (names[i] != name)
            print ".BR " names[i] " (1),"
    put_text("and the rest of the manual, in `" docs "` under the same prefix.")
}
