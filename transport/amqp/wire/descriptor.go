package wire

// Descriptor is the number of a described type.
type Descriptor uint64

// The described types of the specification.
const (
	Unknown Descriptor = 0

	Open        Descriptor = 0x10
	Begin       Descriptor = 0x11
	Attach      Descriptor = 0x12
	Flow        Descriptor = 0x13
	Transfer    Descriptor = 0x14
	Disposition Descriptor = 0x15
	Detach      Descriptor = 0x16
	End         Descriptor = 0x17
	Close       Descriptor = 0x18
	Error       Descriptor = 0x1d

	Received Descriptor = 0x23
	Accepted Descriptor = 0x24
	Rejected Descriptor = 0x25
	Released Descriptor = 0x26
	Modified Descriptor = 0x27
	Source   Descriptor = 0x28
	Target   Descriptor = 0x29

	Coordinator        Descriptor = 0x30
	Declare            Descriptor = 0x31
	Discharge          Descriptor = 0x32
	Declared           Descriptor = 0x33
	TransactionalState Descriptor = 0x34

	SASLMechanisms Descriptor = 0x40
	SASLInit       Descriptor = 0x41
	SASLChallenge  Descriptor = 0x42
	SASLResponse   Descriptor = 0x43
	SASLOutcome    Descriptor = 0x44

	Header                Descriptor = 0x70
	DeliveryAnnotations   Descriptor = 0x71
	MessageAnnotations    Descriptor = 0x72
	Properties            Descriptor = 0x73
	ApplicationProperties Descriptor = 0x74
	Data                  Descriptor = 0x75
	AMQPSequence          Descriptor = 0x76
	AMQPValue             Descriptor = 0x77
	Footer                Descriptor = 0x78
)

var descriptorOfName = map[string]Descriptor{
	"amqp:open:list": Open, "amqp:begin:list": Begin, "amqp:attach:list": Attach, "amqp:flow:list": Flow,
	"amqp:transfer:list": Transfer, "amqp:disposition:list": Disposition, "amqp:detach:list": Detach,
	"amqp:end:list": End, "amqp:close:list": Close, "amqp:error:list": Error,
	"amqp:received:list": Received, "amqp:accepted:list": Accepted, "amqp:rejected:list": Rejected,
	"amqp:released:list": Released, "amqp:modified:list": Modified,
	"amqp:source:list": Source, "amqp:target:list": Target,
	"amqp:coordinator:list": Coordinator, "amqp:declare:list": Declare, "amqp:discharge:list": Discharge,
	"amqp:declared:list": Declared, "amqp:transactional-state:list": TransactionalState,
	"amqp:sasl-mechanisms:list": SASLMechanisms, "amqp:sasl-init:list": SASLInit,
	"amqp:sasl-challenge:list": SASLChallenge, "amqp:sasl-response:list": SASLResponse,
	"amqp:sasl-outcome:list": SASLOutcome,
	"amqp:header:list":       Header, "amqp:delivery-annotations:map": DeliveryAnnotations,
	"amqp:message-annotations:map": MessageAnnotations, "amqp:properties:list": Properties,
	"amqp:application-properties:map": ApplicationProperties, "amqp:data:binary": Data,
	"amqp:amqp-sequence:list": AMQPSequence, "amqp:amqp-value:*": AMQPValue, "amqp:footer:map": Footer,
}

// Composite splits a described value whose descriptor is a number or one of the specification's names.
// Anything else is Unknown.
func (v Value) Composite() (Descriptor, Value) {
	descriptor, value := v.Described()
	switch descriptor.kind {
	case Ulong:
		return Descriptor(descriptor.Bits()), value
	case Symbol:
		return descriptorOfName[string(descriptor.data)], value
	default:
		return Unknown, value
	}
}
