package message

import (
	"encoding/hex"
	"testing"
)

func TestDecimalsInBothForms(t *testing.T) {
	for _, c := range []struct{ text, standard, microsoft string }{
		{"249.99", "303c00000000000000000000000061a7", "0c3c00000000000000000000000061a7"},
		{"-0.5", "b03e0000000000000000000000000005", "8c3e0000000000000000000000000005"},
		{"0.00", "303c0000000000000000000000000000", "0c3c0000000000000000000000000000"},
		{"79228162514264337593543950335", "30400000ffffffffffffffffffffffff", "0c400000ffffffffffffffffffffffff"},
		{"0.0000000000000000000000000001", "30080000000000000000000000000001", "0c080000000000000000000000000001"},
		{"12E3", "3046000000000000000000000000000c", "0c46000000000000000000000000000c"},
		{"9999999999999999999999999999999999E-40", "2ff1ed09bead87c0378d8e63ffffffff", "2ff1ed09bead87c0378d8e63ffffffff"},
	} {
		v, _ := ParseDecimal(c.text)
		other := v.MicrosoftDecimal()
		if hex.EncodeToString([]byte(v.Text)) != c.standard || hex.EncodeToString([]byte(other.Text)) != c.microsoft {
			t.Errorf("%s is %x and %x", c.text, v.Text, other.Text)
		}
		if other.StandardDecimal() != v || v.Readable() != c.text || other.Readable() != c.text {
			t.Errorf("%s reads as %s and %s", c.text, v.Readable(), other.Readable())
		}
	}
	for _, text := range []string{"", ".", "1,5", "NaN", "1e9999", "99999999999999999999999999999999999"} {
		if _, taken := ParseDecimal(text); taken {
			t.Errorf("%q was taken", text)
		}
	}
}
