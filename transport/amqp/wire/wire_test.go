package wire

import (
	"bytes"
	"encoding/hex"
	"math"
	"strings"
	"testing"
)

func fromHex(t testing.TB, digits string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestEncodings(t *testing.T) {
	for want, write := range map[string]func(e *Encoder){
		"43 52ff 7000000100":              func(e *Encoder) { e.Uint(0); e.Uint(255); e.Uint(256) },
		"547f 7100000080 71ffffffff":      func(e *Encoder) { e.Int(127); e.Int(128); e.Int(-1) },
		"005324 45":                       func(e *Encoder) { e.End(e.Composite(Accepted)) },
		"005318 c0 02 01 40":              func(e *Encoder) { m := e.Composite(Close); e.Null(); e.End(m) },
		"c1 08 02 a30161 005324 45":       func(e *Encoder) { m := e.Map(); e.Symbol("a"); e.End(e.Composite(Accepted)); e.End(m) },
		"c1 01 00":                        func(e *Encoder) { e.End(e.Map()) },
		"e0 0a 01 81 0000000000000007":    func(e *Encoder) { e.Longs([]int64{7}) },
		"e0 07 01 b3 00000001 61":         func(e *Encoder) { e.Symbols([]string{"a"}) },
		"40":                              func(e *Encoder) { e.Timestamps(nil) },
		"00 80 0000013700000004 a1 01 78": func(e *Encoder) { e.Describe(0x13700000004); e.String("x") },
	} {
		var e Encoder
		if write(&e); !bytes.Equal(e.Buffer, fromHex(t, want)) {
			t.Errorf("got %x, want %s", e.Buffer, want)
		}
	}
}

func TestListsAroundTheWideningPoint(t *testing.T) {
	for size := 245; size < 265; size++ {
		var e Encoder
		mark := e.List()
		e.String(strings.Repeat("x", size))
		e.Bool(true)
		e.End(mark)
		value, rest, err := Cut(e.Buffer)
		items := value.Items()
		if err != nil || len(rest) > 0 || value.Validate() != nil || len(items.Text()) != size || !items.Bool() {
			t.Errorf("size %d: %x does not read back: %v", size, e.Buffer, err)
		}
	}
}

func TestIntegersOfEveryWidth(t *testing.T) {
	for encoded, want := range map[string]int64{
		"43": 0, "44": 0, "50ff": 255, "51ff": -1, "52ff": 255, "54ff": -1, "5580": -128, "60ffff": 65535, "618000": -32768,
		"70ffffffff": math.MaxUint32, "7180000000": math.MinInt32, "818000000000000000": math.MinInt64,
	} {
		value, _, _ := Cut(fromHex(t, encoded))
		if got, ok := value.Int(); !ok || got != want {
			t.Errorf("%s: got %d, %v; want %d", encoded, got, ok, want)
		}
	}
	for _, encoded := range []string{"40", "41", "a10131", "808000000000000000", "720000803f"} {
		value, _, _ := Cut(fromHex(t, encoded))
		if got, ok := value.Int(); ok {
			t.Errorf("%s was read as the integer %d", encoded, got)
		}
	}
}

func TestMalformedValues(t *testing.T) {
	var deep Encoder
	var marks []Mark
	for range MaxNesting + 1 {
		marks = append(marks, deep.List())
	}
	for i := range marks {
		deep.End(marks[len(marks)-1-i])
	}
	for encoded, want := range map[string]string{
		"":                              "past the end",
		"ff":                            "unknown format code",
		"b1 ffffffff 00":                "past the end",
		"d0 00000004 ffffffff":          "past the end",
		"f0 00000005 ffffffff 40":       "past the end",
		"c1 02 01 40":                   "key without a value",
		"c0 03 01 40 40":                "after its last item",
		"e0 02 01 ff":                   "unknown format code",
		strings.Repeat("00", 5000):      "limit of 100",
		hex.EncodeToString(deep.Buffer): "limit of 100",
	} {
		value, _, err := Cut(fromHex(t, encoded))
		if err == nil {
			err = value.Validate()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", encoded, err, want)
		}
	}
}

func TestNullHasNoBytesAndEmptyBinaryHas(t *testing.T) {
	null, _, _ := Cut(fromHex(t, "40"))
	empty, _, _ := Cut(fromHex(t, "a000"))
	if null.Bytes() != nil || empty.Bytes() == nil {
		t.Errorf("got %#v for null and %#v for an empty binary", null.Bytes(), empty.Bytes())
	}
}

func TestSymbolicDescriptor(t *testing.T) {
	var e Encoder
	e.DescribeByName("amqp:accepted:list")
	e.End(e.List())
	value, _, _ := Cut(e.Buffer)
	if descriptor, _ := value.Composite(); descriptor != Accepted {
		t.Errorf("got descriptor 0x%x", descriptor)
	}
}

func encodeTransfer(e *Encoder) {
	mark := e.Composite(Transfer)
	e.Uint(1)
	e.Uint(123456)
	e.Binary([]byte("0123456789abcdef"))
	e.Uint(0)
	e.Bool(false)
	e.Bool(false)
	e.Nulls(5)
	e.End(mark)
}

// Whatever can be cut is written back byte for byte, and no reading of it panics.
func FuzzValue(f *testing.F) {
	var e Encoder
	encodeTransfer(&e)
	f.Add(e.Buffer)
	f.Add(fromHex(f, "c1 08 02 a30161 005324 45"))
	f.Add(fromHex(f, "e0 07 02 005301 50 0102"))
	f.Fuzz(func(t *testing.T, input []byte) {
		value, rest, err := Cut(input)
		if err != nil {
			return
		}
		var e Encoder
		if e.Value(value); !bytes.Equal(e.Buffer, input[:len(input)-len(rest)]) {
			t.Fatalf("written back as %x", e.Buffer)
		}
		valid := value.Validate() == nil
		_, inner := value.Composite()
		inner.Get("a").Int()
		items := inner.Items()
		for items.More() {
			items.Next().Bits()
		}
		if valid && inner.Type() >= List && inner.Type() <= Array && items.Err() != nil {
			t.Fatalf("a valid value cannot be read: %v", items.Err())
		}
	})
}

func BenchmarkEncodeTransfer(b *testing.B) {
	b.ReportAllocs()
	var e Encoder
	for b.Loop() {
		e.Buffer = e.Buffer[:0]
		encodeTransfer(&e)
	}
}

func BenchmarkDecodeTransfer(b *testing.B) {
	b.ReportAllocs()
	var e Encoder
	encodeTransfer(&e)
	for b.Loop() {
		value, _, _ := Cut(e.Buffer)
		_, list := value.Composite()
		fields := list.Items()
		fields.Uint("handle")
		fields.OptionalUint()
		fields.Skip(9)
		if fields.Err() != nil {
			b.Fatal(fields.Err())
		}
	}
}
