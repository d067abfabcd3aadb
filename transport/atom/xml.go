package atom

import (
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"raftbus/fsm/message"
)

const (
	atomNamespace     = "http://www.w3.org/2005/Atom"
	busNamespace      = "http://schemas.microsoft.com/netservices/2010/10/servicebus/connect"
	countsNamespace   = "http://schemas.microsoft.com/netservices/2011/06/servicebus"
	instanceNamespace = "http://www.w3.org/2001/XMLSchema-instance"
	schemaNamespace   = "http://www.w3.org/2001/XMLSchema"
	dotNetNamespace   = "http://schemas.microsoft.com/2003/10/Serialization/"
)

// element is any element of a request. SDKs differ in prefixes and order, so only local names count.
type element struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Text       string     `xml:",chardata"`
	Children   []*element `xml:",any"`
}

// readDescription returns the element inside an entry's content.
func readDescription(body io.Reader) (*element, error) {
	var entry element
	if err := xml.NewDecoder(body).Decode(&entry); err != nil {
		return nil, fmt.Errorf("The request body is not an ATOM entry: %w", err)
	}
	content := entry.child("content").children()
	if entry.name() != "entry" || len(content) != 1 {
		return nil, errors.New("The request body must be an ATOM entry whose content is one description.")
	}
	return content[0], nil
}

func (e *element) name() string { return e.XMLName.Local }

func (e *element) children() []*element {
	if e == nil {
		return nil
	}
	return e.Children
}

// child is nil if the element is absent or marked nil. All readers but name accept a nil element.
func (e *element) child(name string) *element {
	for _, child := range e.children() {
		if child.name() == name && child.attribute("nil") != "true" {
			return child
		}
	}
	return nil
}

func (e *element) text() string {
	if e == nil {
		return ""
	}
	return e.Text
}

func (e *element) attribute(name string) string {
	if e != nil {
		for _, attribute := range e.Attributes {
			if attribute.Name.Local == name && attribute.Name.Space != "xmlns" {
				return attribute.Value
			}
		}
	}
	return ""
}

// schemaType is the type attribute without its prefix.
func (e *element) schemaType() string {
	name := e.attribute("type")
	return name[strings.LastIndexByte(name, ':')+1:]
}

// writer builds a response. encoding/xml cannot choose prefixes, and the JavaScript SDK depends on them.
// It keeps its first error, which means that the client has gone, and writes nothing after that.
type writer struct{ *bufio.Writer }

func (w *writer) markup(text string) { _, _ = w.WriteString(text) }

func (w *writer) failed() bool {
	_, err := w.Write(nil)
	return err != nil
}

// nest writes an element around whatever content writes. Attributes are pairs of name and value.
func (w *writer) nest(name string, content func(), attributes ...string) {
	w.markup("<" + name)
	for i := 0; i < len(attributes); i += 2 {
		w.markup(" " + attributes[i] + `="`)
		w.escape(attributes[i+1])
		w.markup(`"`)
	}
	if content == nil {
		w.markup("/>")
		return
	}
	w.markup(">")
	content()
	w.markup("</" + name + ">")
}

// The JavaScript SDK decodes named entities only, so none is numeric but that of a carriage return, which
// a parser would otherwise read as a line feed. Callers search the raw body for wording that has apostrophes.
var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "\r", "&#xD;")

func (w *writer) escape(text string) { _, _ = escaper.WriteString(w, xmlText(text)) }

// xmlText replaces the characters that XML cannot hold in any form.
func xmlText(text string) string {
	return strings.Map(func(character rune) rune {
		if character < ' ' && !strings.ContainsRune("\t\n\r", character) || character == 0xFFFE || character == 0xFFFF {
			return utf8.RuneError
		}
		return character
	}, text)
}

func (w *writer) text(name, text string, attributes ...string) {
	w.nest(name, func() { w.escape(text) }, attributes...)
}

func (w *writer) number(name string, number int64) { w.text(name, strconv.FormatInt(number, 10)) }

func (w *writer) time(name string, moment message.Time) { w.text(name, formatTime(moment)) }

func (w *writer) description(name string, content func()) {
	w.nest(name, content, "xmlns", busNamespace, "xmlns:i", instanceNamespace)
}

const timeLayout = "2006-01-02T15:04:05.999Z"

func formatTime(moment message.Time) string {
	if moment == 0 {
		return "0001-01-01T00:00:00Z"
	}
	return moment.Std().Format(timeLayout)
}
