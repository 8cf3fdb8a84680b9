"""Every field declared once, and its validation."""

from rest_connector.config.fields import FIELDS as FIELDS
from rest_connector.config.fields import GROUPS as GROUPS
from rest_connector.config.fields import AuthFields as AuthFields
from rest_connector.config.fields import EndpointFields as EndpointFields
from rest_connector.config.fields import Field as Field
from rest_connector.config.fields import JobFields as JobFields
from rest_connector.config.fields import NetworkFields as NetworkFields
from rest_connector.config.fields import OAuthFields as OAuthFields
from rest_connector.config.fields import PaceFields as PaceFields
from rest_connector.config.fields import PagingFields as PagingFields
from rest_connector.config.fields import ResponseFields as ResponseFields
from rest_connector.config.fields import SendingFields as SendingFields
from rest_connector.config.validation import Settings as Settings
from rest_connector.config.validation import validate as validate
