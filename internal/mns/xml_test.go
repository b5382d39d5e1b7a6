package mns

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

func ptr[T any](v T) *T { return &v }

func codeOf(err error) Code {
	if e := new(Error); errors.As(err, &e) {
		return e.Code
	}
	return ""
}

func TestEveryDocumentHasItsWireFormAndReadsBack(t *testing.T) {
	properties := Properties{[]Property{{"n", "1", Number}}, []Property{{"baggage", "b", String}}, "g"}
	for _, c := range []struct {
		doc         Document
		root, inner string
	}{
		{&Outgoing{MessageBody: ptr(""), DelaySeconds: ptr(0)}, "Message", "<MessageBody></MessageBody><DelaySeconds>0</DelaySeconds>"},
		{&OutgoingBatch{[]Outgoing{{MessageBody: ptr("<\r"), Properties: properties}}}, "Messages",
			"<Message><MessageBody>&lt;&#xD;</MessageBody>" +
				"<MessageGroupId>g</MessageGroupId>" +
				"<SystemProperties>\n<SystemPropertyValue><Name>baggage</Name>\n<Value>b</Value>\n<Type>STRING</Type>\n</SystemPropertyValue></SystemProperties>" +
				"<UserProperties>\n<PropertyValue><Name>n</Name>\n<Value>1</Value>\n<Type>NUMBER</Type>\n</PropertyValue></UserProperties></Message>"},
		{&Sent{MessageID: "i", MessageBodyMD5: "m"}, "Message", "<MessageId>i</MessageId><MessageBodyMD5>m</MessageBodyMD5>"},
		{&SentBatch{[]Sent{{ErrorCode: InternalError, ErrorMessage: "e"}}}, "Messages",
			"<Message><ErrorCode>InternalError</ErrorCode><ErrorMessage>e</ErrorMessage></Message>"},
		{&MessageBatch{[]Message{{MessageID: "i", Priority: 8}}}, "Messages",
			"<Message><MessageId>i</MessageId><MessageBodyMD5></MessageBodyMD5><MessageBody></MessageBody><EnqueueTime>0</EnqueueTime>" +
				"<FirstDequeueTime>0</FirstDequeueTime><DequeueCount>0</DequeueCount><Priority>8</Priority></Message>"},
		{&ChangeVisibility{"h", 5}, "ChangeVisibility", "<ReceiptHandle>h</ReceiptHandle><NextVisibleTime>5</NextVisibleTime>"},
		{&ReceiptHandles{[]string{"a", "b"}}, "ReceiptHandles", "<ReceiptHandle>a</ReceiptHandle><ReceiptHandle>b</ReceiptHandle>"},
		{&DeleteErrors{[]DeleteError{{MessageNotExist, "e", "h"}}}, "Errors",
			"<Error><ErrorCode>MessageNotExist</ErrorCode><ErrorMessage>e</ErrorMessage><ReceiptHandle>h</ReceiptHandle></Error>"},
		{&QueueAttributes{LoggingEnabled: ptr(Bool(false))}, "Queue", "<LoggingEnabled>False</LoggingEnabled>"},
		{&QueueList{Queues: []ListedQueue{{QueueURL: "u"}, {"v", &Queue{QueueName: "q"}}}}, "Queues",
			"<Queue><QueueURL>u</QueueURL></Queue><Queue><QueueURL>v</QueueURL><QueueName>q</QueueName><CreateTime>0</CreateTime>" +
				"<LastModifyTime>0</LastModifyTime><ActiveMessages>0</ActiveMessages><InactiveMessages>0</InactiveMessages><DelayMessages>0</DelayMessages></Queue>"},
		{&Error{QueueNotExist, "m", "r", "h"}, "Error", "<Code>QueueNotExist</Code><Message>m</Message><RequestId>r</RequestId><HostId>h</HostId>"},
	} {
		want := `<?xml version="1.0" encoding="UTF-8"?><` + c.root + ` xmlns="http://mns.aliyuncs.com/doc/v1">` + c.inner + "</" + c.root + ">"
		if got := string(Append(nil, c.doc)); got != want {
			t.Errorf("%T is written\n%s, want\n%s", c.doc, got, want)
		}
		back, err := Decode([]byte(want), reflect.New(reflect.TypeOf(c.doc).Elem()).Interface().(Document))
		if err != nil || !reflect.DeepEqual(back, c.doc) {
			t.Errorf("%T reads back as %+v, %v", c.doc, back, err)
		}
	}
}

func TestVariantsOfADocumentDecodeAlike(t *testing.T) {
	want := &Outgoing{MessageBody: ptr("hi"), Priority: ptr(3)}
	for _, text := range []string{
		"<Message><MessageBody>hi</MessageBody><Priority>3</Priority></Message>",
		"\uFEFF<?xml version='1.0' encoding='utf-8' ?>\r\n<Message xmlns='http://mns.aliyuncs.com/doc/v1/'>\r\n\t<Priority>\r\n 3 </Priority >\r\n\t<MessageBody>hi</MessageBody>\r\n</Message>\r\n",
		`<!-- a --><m:Message xmlns:m="http://mns.aliyuncs.com/doc/v1"><m:MessageBody>h<![CDATA[i]]></m:MessageBody><New/><m:Priority>03</m:Priority></m:Message><!-- b -->`,
	} {
		if got, err := Decode([]byte(text), &OutgoingBatch{}, &Outgoing{}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q reads as %+v, %v", text, got, err)
		}
	}
}

func TestUnescapedCarriageReturnsInABodyAreKept(t *testing.T) {
	for text, want := range map[string]string{
		"a\r\nb\r":                       "a\r\nb\r",
		"\r&lt;&#13;\n":                  "\r<\r\n",
		"\r<![CDATA[&lt;\r\n]]>\r\n&gt;": "\r&lt;\r\n\r\n>",
	} {
		var m Outgoing
		if _, err := Decode([]byte("\uFEFF<Message>\r\n<MessageBody>"+text+"</MessageBody></Message>"), &m); err != nil {
			t.Fatal(err)
		}
		if *m.MessageBody != want {
			t.Errorf("%q reads as %q, want %q", text, *m.MessageBody, want)
		}
	}
}

func TestABadDocumentIsRefusedWithItsCause(t *testing.T) {
	for _, c := range []struct {
		text  string
		code  Code
		cause string
	}{
		{"", MalformedXML, "no root"},
		{`{"MessageBody":"x"}`, MalformedXML, "outside the root"},
		{"<Topic/>", MalformedXML, "expected Message or Queue"},
		{"<Message>", MalformedXML, "unexpected EOF"},
		{"<Message>\n</Queue>", MalformedXML, "line 2"},
		{"<Message/><Message/>", MalformedXML, "second root"},
		{"<Message/></Message>", MalformedXML, "unexpected end"},
		{"<!DOCTYPE a><Message/>", MalformedXML, "DOCTYPE"},
		{"<?xml version='1.0' encoding='GBK'?><Message/>", MalformedXML, "GBK"},
		{"<Message><MessageBody>a<b>c</b></MessageBody></Message>", MalformedXML, "holds markup"},
		{"<Message><MessageBody>a<!--b--></MessageBody></Message>", MalformedXML, "holds markup"},
		{"<Message><MessageBody>a<?b?></MessageBody></Message>", MalformedXML, "holds markup"},
		{"<Message><MessageBody>a</MessageBody><MessageBody/></Message>", MalformedXML, "second MessageBody"},
		{"<Message><MessageBody>a & b</MessageBody></Message>", MalformedXML, "entity"},
		{"<Message><MessageBody>\xff</MessageBody></Message>", MalformedXML, "UTF-8"},
		{"<Message>" + strings.Repeat("<a>", maxDepth), MalformedXML, "nested"},
		{"<Message>" + strings.Repeat("<a>"+strings.Repeat("<b/>", 1000)+"</a>", 20), MalformedXML, "more than 20000"},
		{"<Message><Priority>1.5</Priority></Message>", InvalidArgument, `Priority is "1.5"`},
		{"<Queue><LoggingEnabled>yes</LoggingEnabled></Queue>", InvalidArgument, "LoggingEnabled"},
	} {
		_, err := Decode([]byte(c.text), &Outgoing{}, &QueueAttributes{})
		if codeOf(err) != c.code || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.60q gives %v, want %s with %q", c.text, err, c.code, c.cause)
		}
	}
}

func FuzzCheckTextAcceptsExactlyWhatSurvivesXML(f *testing.F) {
	for _, s := range []string{"", " <a>&]]>\r\n\t", "日本語😀", "\uFFFD", "\x7f\u0085", "\x00", "\x1b", "\uFFFE", "\uFFFF", "a\xff", "\xed\xa0\x80"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		var back Message
		if _, err := Decode(Append(nil, &Message{MessageBody: s}), &back); err != nil {
			t.Fatal(err)
		}
		if err := CheckText(s); (err == nil) != (back.MessageBody == s) {
			t.Errorf("CheckText(%q) = %v, but it reads back as %q", s, err, back.MessageBody)
		}
	})
}

func TestInputThatEncodingXMLWouldMisreadIsRefused(t *testing.T) {
	for inner, want := range map[string]Code{
		"<MessageBody>&#55357;&#56832;</MessageBody>":                                                      MalformedXML,
		"<MessageBody>&#x0d83D;</MessageBody>":                                                             MalformedXML,
		"<MessageBody>&#xFFFD;&amp;#55357;<![CDATA[\uFFFD&#55357;]]></MessageBody>":                        "",
		"<MessageBody>a</MessageBody><Message><MessageBody>b</MessageBody></Message>":                      MalformedXML,
		"<UserProperties><PropertyValue><Value>a</Value><Value>b</Value></PropertyValue></UserProperties>": MalformedXML,
		"<DelaySeconds><![CDATA[]]></DelaySeconds>":                                                        InvalidArgument,
		"<DelaySeconds><v>5</v></DelaySeconds>":                                                            InvalidArgument,
		"<New><Value>a</Value><Value>b</Value></New>":                                                      "",
		"<DelaySeconds/>":              InvalidArgument,
		"<Priority></Priority>":        InvalidArgument,
		"<Priority>1</Priority><New/>": "",
	} {
		if _, err := Decode([]byte("<Message>"+inner+"</Message>"), &Outgoing{}); codeOf(err) != want {
			t.Errorf("%s gave %v, want %q", inner, err, want)
		}
	}
	if _, err := Decode([]byte(`<?xml version="1.0" encoding="GBK"?><Message/>`), &Outgoing{}); err == nil || !strings.Contains(err.Error(), "must be UTF-8") {
		t.Errorf("another encoding gave %v", err)
	}
}

func FuzzSimpleTextReadsAsTheTokenizerDoes(f *testing.F) {
	for _, seed := range []string{"plain", "a&lt;&gt;&amp;lt;&quot;&apos;é\r\n", "&#34;&#39;&#x9;&#xA;&#xD;&#10;&#13;", "&lt", "&#65;", "]]>", "]]&gt;", "\x00", "\xff", "\uFFFE"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		var simple, tokenized Outgoing
		_, errSimple := Decode([]byte("<Message><MessageBody>"+raw+"</MessageBody></Message>"), &simple)
		_, errTokenized := Decode([]byte("<Message><MessageBody><![CDATA[x]]>"+raw+"</MessageBody></Message>"), &tokenized)
		if (errSimple == nil) != (errTokenized == nil) || errSimple == nil && "x"+*simple.MessageBody != *tokenized.MessageBody {
			t.Errorf("%q gives %v, and through the tokenizer %v", raw, errSimple, errTokenized)
		}
	})
}

func TestEachByteIsToldPlainOrNotAtEachPlace(t *testing.T) {
	for c := range 256 {
		for at := range 17 {
			text, want := []byte(strings.Repeat("=", 17)), at
			if text[at] = byte(c); isPlainByte[c] {
				want = len(text)
			}
			if got := plainPrefixLen(string(text)); got != want {
				t.Fatalf("%q has %d plain bytes, not %d", text, want, got)
			}
		}
	}
}
